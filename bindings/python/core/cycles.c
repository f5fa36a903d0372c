/* Breaks the cycles that pass through the runtime.
 *
 * An object owns an executor, and the executor has one of its methods as a
 * hook. The collector sees a reference from outside, and keeps both for ever.
 * Simply showing it that reference would be worse: whenever an executor or a
 * buffer died in any cycle, it would finalize hooks that are still to be called
 * and owners whose memory the device still uses.
 *
 * So before a full collection, this walks over what the loans lead to and
 * counts references as the collector does, but finalizes nothing. A loan whose
 * counts can be reached only through loans is abandoned:
 *   - A hook is exposed to the collector, which then has the last word.
 *   - If an owner leads back to its own loan, the counts are closed. The
 *     runtime then ends the loan as usual, when it is done with the memory. */
#include "core.h"

enum { kUnreached = 0, kAlive = 1 };

typedef struct Node {
  PyObject* object;
  Py_ssize_t outside_references;
  PyObject* last_referrer;
  size_t label; /* kUnreached, kAlive, or which owner's walk reached it */
} Node;

typedef struct Graph {
  Node* nodes; /* a hash table, half full at most */
  size_t capacity;
  size_t node_count;
  PyObject** queue; /* with room for every node */
  size_t queued;
  PyObject* referrer;
  bool referrer_borrows;
  size_t label;
} Graph;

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

/* Visits what the objects in the queue refer to, from a place to its end. */
static bool Walk(Graph* graph, size_t place, visitproc visit) {
  for (; place < graph->queued; ++place) {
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
    node->label = graph->label;
    graph->queue[graph->queued++] = object;
  }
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
  if (!Walk(graph, 0, CountReference)) return false;

  graph->queued = 0;
  graph->label = kAlive;
  for (size_t i = 0; i < graph->capacity; ++i) {
    const Node* node = &graph->nodes[i];
    if (node->outside_references != 0) Label(node->object, graph);
  }
  return Walk(graph, 0, Label);
}

static bool IsAbandoned(const Graph* graph, Loan* loan, LoanKind kind) {
  return loan->kind == kind && HasCounts(loan) &&
         FindNode(graph, loan)->label != kAlive;
}

static bool KeepsAnOwner(const Graph* graph, const Count* count) {
  for (Py_ssize_t i = 0; i < PyTuple_Size(count->hooks); ++i) {
    Loan* loan = (Loan*)PyTuple_GetItem(count->hooks, i);
    if (IsAbandoned(graph, loan, kOwner)) return true;
  }
  return count->holds_buffers;
}

/* Adds the counts that keep an owner lent, if they are its own. */
static void FindOwnCounts(Graph* graph, Loan* loan, PyObject* counts) {
  const size_t first = graph->queued;
  ++graph->label;
  Label(loan->value, graph);
  Walk(graph, first, Label);
  if (FindNode(graph, loan)->label != graph->label) return;
  for (size_t i = first; i < graph->queued; ++i) {
    PyObject* object = graph->queue[i];
    if (Py_TYPE(object) == core.count_type &&
        KeepsAnOwner(graph, (Count*)object)) {
      PyList_Append(counts, object);
    }
  }
}

static PyObject* BreakCycles(void) {
  PyObject* counts = PyList_New(0);
  if (counts == NULL) return NULL;
  /* No Python code runs while the graph is in use. */
  Graph graph = {0};
  if (LabelWhatIsAlive(&graph)) {
    for (Link* link = core.hooks.next; link != &core.hooks; link = link->next) {
      Loan* loan = LoanAt(link);
      loan->is_exposed = IsAbandoned(&graph, loan, kHook);
      if (IsAbandoned(&graph, loan, kOwner)) {
        FindOwnCounts(&graph, loan, counts);
      }
    }
  }
  free(graph.nodes);
  free(graph.queue);

  /* Buffers that outlasted their parent would be reported as leaks. */
  for (int parents_too = 0; parents_too <= 1; ++parents_too) {
    for (Py_ssize_t i = 0; i < PyList_Size(counts); ++i) {
      Count* count = (Count*)PyList_GetItem(counts, i);
      if (parents_too || count->parent != NULL) CloseCount(count);
    }
  }
  Py_DECREF(counts);
  return PyErr_Occurred() ? NULL : None();
}

static PyObject* OnCollection(PyObject* module, PyObject* args) {
  (void)module;
  const char* phase = NULL;
  PyObject* info = NULL;
  if (!PyArg_ParseTuple(args, "sO!", &phase, &PyDict_Type, &info)) return NULL;
  PyObject* generation = PyDict_GetItemString(info, "generation");
  if (generation == NULL || PyLong_AsLong(generation) != 2 ||
      core.hooks.next == &core.hooks) {
    return None();
  }
  if (strcmp(phase, "start") == 0) return BreakCycles();
  for (Link* link = core.hooks.next; link != &core.hooks; link = link->next) {
    LoanAt(link)->is_exposed = false;
  }
  return None();
}

PyMethodDef cycle_functions[] = {
    {"on_collection", OnCollection, METH_VARARGS, NULL},
    {0},
};
