#include "graph.h"

/* Any other label stands for one walk. */
enum { kUnreached = 0, kAlive = 1 };

typedef struct Node {
  PyObject* object;
  size_t label;
  union {
    struct { /* until it is known what is alive */
      Py_ssize_t outside_references;
      PyObject* last_referrer;
    };
    struct { /* then, for garbage */
      size_t last_edge;
      bool began_walk;
    };
  };
} Node;

/* A reference to a node. */
typedef struct Edge {
  PyObject* referrer;
  size_t earlier; /* to the same node, or 0 */
} Edge;

/* The object's node, or the empty one that it would get. */
static Node* FindNode(const Graph* graph, const void* object) {
  size_t place = (uintptr_t)object * 0x9E3779B97F4A7C15U >> 32;
  for (;; ++place) {
    Node* node = &graph->nodes[place & (graph->capacity - 1)];
    if (node->object == object || node->object == NULL) return node;
  }
}

static bool Grow(Graph* graph) {
  const size_t capacity = graph->capacity != 0 ? 2 * graph->capacity : 1024;
  PyObject** queue = realloc(graph->queue, capacity / 2 * sizeof(*queue));
  if (queue == NULL) return false;
  graph->queue = queue;
  const Graph old = *graph;
  Node* nodes = calloc(capacity, sizeof(*nodes));
  if (nodes == NULL) return false;
  graph->nodes = nodes;
  graph->capacity = capacity;
  for (size_t i = 0; i < old.capacity; ++i) {
    const Node* node = &old.nodes[i];
    if (node->object != NULL) *FindNode(graph, node->object) = *node;
  }
  free(old.nodes);
  return true;
}

/* Queues the object if it is new. NULL without memory. */
static Node* AddNode(Graph* graph, PyObject* object) {
  if (graph->node_count == graph->capacity / 2 && !Grow(graph)) return NULL;
  Node* node = FindNode(graph, object);
  if (node->object == NULL) {
    *node = (Node){.object = object, .outside_references = Py_REFCNT(object)};
    ++graph->node_count;
    graph->queue[graph->queued++] = object;
  }
  return node;
}

/* Visits what the objects in the queue refer to, as it grows. */
static bool Walk(Graph* graph, visitproc visit) {
  for (size_t place = 0; place < graph->queued; ++place) {
    PyObject* object = graph->referrer = graph->queue[place];
    PyTypeObject* type = Py_TYPE(object);
    /* Since 3.14, a generator or coroutine also shows uncounted references. */
    graph->referrer_borrows = PyType_GetSlot(type, Py_am_send) != NULL ||
                              PyType_GetSlot(type, Py_am_anext) != NULL;
    traverseproc traverse = (traverseproc)PyType_GetSlot(type, Py_tp_traverse);
    if (traverse(object, visit, graph) != 0) return false;
  }
  return true;
}

static int CountReference(PyObject* object, void* argument) {
  Graph* graph = argument;
  if (!PyObject_GC_IsTracked(object)) return 0;
  Node* node = AddNode(graph, object);
  if (node == NULL) return -1;
  if (!graph->referrer_borrows || node->last_referrer != graph->referrer) {
    --node->outside_references;
  }
  node->last_referrer = graph->referrer;
  return 0;
}

static int Label(PyObject* object, void* argument) {
  Graph* graph = argument;
  Node* node = FindNode(graph, object);
  if (node->object != NULL && node->label == kUnreached) {
    *node = (Node){.object = object, .label = graph->label};
    graph->queue[graph->queued++] = object;
  }
  return 0;
}

static int LabelAndNoteEdge(PyObject* object, void* argument) {
  Graph* graph = argument;
  if (!IsGarbage(graph, object)) return 0;
  Label(object, graph);
  const size_t count = graph->edge_count;
  if ((count & (count + 1)) == 0) { /* room for a power of two is full */
    Edge* edges = realloc(graph->edges, 2 * (count + 1) * sizeof(*edges));
    if (edges == NULL) return -1;
    graph->edges = edges;
  }
  Node* node = FindNode(graph, object);
  graph->edges[++graph->edge_count] = (Edge){graph->referrer, node->last_edge};
  node->last_edge = graph->edge_count;
  return 0;
}

/* With no count left, the runtime is about to end the loan anyway. */
static bool HasCounts(Loan* loan) {
  return loan->is_lent && loan->value != NULL && Py_REFCNT(loan) > 1;
}

/* Modules are alive, and their globals would lead to everything. */
static bool FenceOffModules(Graph* graph) {
  PyObject *modules = PyImport_GetModuleDict(), *name = NULL, *module = NULL;
  for (Py_ssize_t at = 0; PyDict_Next(modules, &at, &name, &module);) {
    if (!PyModule_Check(module)) continue;
    Node* node = AddNode(graph, PyModule_GetDict(module));
    if (node == NULL) return false;
    node->label = kAlive;
  }
  graph->queued = 0;
  return true;
}

static bool LabelWhatIsAlive(Graph* graph) {
  if (!Grow(graph) || !FenceOffModules(graph)) return false;
  for (Link* link = core.hooks.next; link != &core.hooks; link = link->next) {
    if (!HasCounts(LoanAt(link))) continue;
    Node* node = AddNode(graph, (PyObject*)LoanAt(link));
    if (node == NULL) return false;
    --node->outside_references; /* the runtime's */
  }
  if (!Walk(graph, CountReference)) return false;

  graph->queued = 0;
  graph->label = kAlive;
  for (size_t i = 0; i < graph->capacity; ++i) {
    const Node* node = &graph->nodes[i];
    if (node->outside_references != 0) Label(node->object, graph);
  }
  return Walk(graph, Label);
}

/* Walks from each loan that no earlier walk has reached. So a knot has the
 * label of the one walk that began in it. */
static bool LabelGarbage(Graph* graph) {
  for (Link* link = core.hooks.next; link != &core.hooks; link = link->next) {
    Node* node = FindNode(graph, LoanAt(link));
    if (node->object == NULL || node->label != kUnreached) continue;
    graph->queued = 0;
    ++graph->label;
    Label(node->object, graph);
    node->began_walk = true;
    if (!Walk(graph, LabelAndNoteEdge)) return false;
  }
  return true;
}

bool BuildGraph(Graph* graph) {
  return LabelWhatIsAlive(graph) && LabelGarbage(graph);
}

void FreeGraph(Graph* graph) {
  free(graph->nodes);
  free(graph->edges);
  free(graph->queue);
}

bool IsGarbage(const Graph* graph, const void* object) {
  const Node* node = FindNode(graph, object);
  return node->object != NULL && node->label != kAlive;
}

/* What the loan's walk has reached, and leads back to it, is in a cycle with
 * it. If anything else leads to it, that is no knot. */
bool QueueKnot(Graph* graph, Loan* loan) {
  Node* first = FindNode(graph, loan);
  if (!first->began_walk) return false;
  const size_t walk = first->label;
  first->label = ++graph->label;
  graph->queue[0] = first->object;
  graph->queued = 1;
  for (size_t place = 0; place < graph->queued; ++place) {
    size_t edge = FindNode(graph, graph->queue[place])->last_edge;
    for (; edge != 0; edge = graph->edges[edge].earlier) {
      Node* referrer = FindNode(graph, graph->edges[edge].referrer);
      if (referrer->label == graph->label) continue;
      if (referrer->label != walk) return false;
      referrer->label = graph->label;
      graph->queue[graph->queued++] = referrer->object;
    }
  }
  return true;
}

bool IsInQueuedKnot(const Graph* graph, const void* object) {
  return FindNode(graph, object)->label == graph->label;
}
