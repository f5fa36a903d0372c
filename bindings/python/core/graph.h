/* What the loans of hooks and owners lead to, and which of it is garbage.
 *
 * It counts references as the collector does, but without the runtime's, and
 * finalizes nothing. It holds no reference, so no Python code may run while it
 * is in use. */
#ifndef SE_BINDINGS_PYTHON_CORE_GRAPH_H_
#define SE_BINDINGS_PYTHON_CORE_GRAPH_H_

#include "core.h"

typedef struct Graph {
  struct Node* nodes; /* a hash table, half full at most */
  size_t capacity;
  size_t node_count;
  struct Edge* edges; /* those within the garbage; the first is not used */
  size_t edge_count;
  PyObject** queue; /* with room for every node */
  size_t queued;
  PyObject* referrer;
  bool referrer_borrows;
  size_t label;
} Graph;

/* Fills a graph of zeros. False without memory; free it either way. */
bool BuildGraph(Graph* graph);
void FreeGraph(Graph* graph);

/* Whether only the runtime leads to it. */
bool IsGarbage(const Graph* graph, const void* object);

/* A knot is garbage in which each object leads to all the others, and to which
 * nothing else leads. This gives true for one loan of each knot, once, and
 * leaves the knot's objects in the queue. */
bool QueueKnot(Graph* graph, Loan* loan);
bool IsInQueuedKnot(const Graph* graph, const void* object);

/* weak.c. The list gets what must not be dropped while the graph is in use. */
bool ClearWeakReferences(const Graph* graph, PyObject* object, PyObject* kept);

#endif /* SE_BINDINGS_PYTHON_CORE_GRAPH_H_ */
