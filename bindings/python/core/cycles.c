/* Breaks the cycles that pass through the runtime.
 *
 * An object owns an executor, and the executor has one of its methods as a
 * hook. The collector sees a reference from outside, and keeps both for ever.
 * Simply showing it that reference would be worse: whenever an executor or a
 * buffer died in any cycle, it would finalize hooks that are still to be called
 * and owners whose memory the device still uses.
 *
 * So before a full collection, this finds the loans that are garbage:
 *   - A hook is exposed to the collector, which then has the last word.
 *   - In a knot, the counts that keep an owner lent are closed. The runtime
 *     then ends the loan as usual, when it is done with the memory.
 * What a knot merely leads to stays open for as long as the knot lives. */
#include "graph.h"

/* How long a refused allocation may wait for an owner to end, at most. */
static const time_t kDyingSeconds = 2;

static __thread bool is_collecting;
static unsigned long cut_count;

static Count* AsCount(PyObject* object) {
  return Py_TYPE(object) == core.count_type ? (Count*)object : NULL;
}

/* One of the count's hooks, if that keeps the knot alive. */
static Loan* OwnerAt(const Graph* graph, const Count* count, Py_ssize_t index) {
  Loan* loan = (Loan*)PyTuple_GetItem(count->hooks, index);
  const bool is_owner = loan->kind > kHook && loan->is_lent;
  return is_owner && IsInQueuedKnot(graph, loan) ? loan : NULL;
}

/* An owner's memory may lie in a buffer of an allocator that it was made from,
 * or that has a lower kind of loan. So only the counts of the highest rank are
 * closed, and the others wait for a collection after those loans have ended. */
static uint64_t Rank(const Graph* graph, const Count* count) {
  uint64_t rank = 0;
  for (Py_ssize_t i = 0; i < PyTuple_Size(count->hooks); ++i) {
    const Loan* loan = OwnerAt(graph, count, i);
    if (loan != NULL) rank += (uint64_t)1 << (8 * loan->kind);
  }
  return rank;
}

static bool IsDue(const Graph* graph, const Count* count, uint64_t highest) {
  return count->held != NULL || Rank(graph, count) == highest;
}

static void AwaitOwners(const Graph* graph, const Count* count, time_t until) {
  for (Py_ssize_t i = 0; i < PyTuple_Size(count->hooks); ++i) {
    Loan* loan = OwnerAt(graph, count, i);
    if (loan != NULL) loan->awaited_until = until;
  }
}

/* Adds the counts that are to be closed, and puts the knot out of reach. */
static bool CutKnot(const Graph* graph, PyObject* doomed) {
  uint64_t highest = 0;
  for (size_t i = 0; i < graph->queued; ++i) {
    const Count* count = AsCount(graph->queue[i]);
    const uint64_t rank = count != NULL ? Rank(graph, count) : 0;
    if (rank > highest) highest = rank;
  }
  if (highest == 0) return true; /* it is the collector's */

  const Py_ssize_t earlier = PyList_Size(doomed);
  for (size_t i = 0; i < graph->queued; ++i) {
    Count* count = AsCount(graph->queue[i]);
    if (count == NULL || count->is_closed) continue;
    if (!IsDue(graph, count, highest)) continue;
    if (PyList_Append(doomed, (PyObject*)count) != 0) return false;
    AwaitOwners(graph, count, time(NULL) + kDyingSeconds);
  }
  if (PyList_Size(doomed) == earlier) return true;

  ++cut_count;
  for (size_t i = 0; i < graph->queued; ++i) {
    const Count* count = AsCount(graph->queue[i]);
    if (count != NULL && !count->is_closed && !IsDue(graph, count, highest)) {
      AwaitOwners(graph, count, 0); /* these will not end yet */
    }
    if (!ClearWeakReferences(graph, graph->queue[i], doomed)) return false;
  }
  return true;
}

static PyObject* BreakCycles(void) {
  PyObject* doomed = PyList_New(0);
  if (doomed == NULL) return NULL;
  Graph graph = {0};
  bool is_sound = BuildGraph(&graph);
  for (Link* link = core.hooks.next; is_sound && link != &core.hooks;
       link = link->next) {
    Loan* loan = LoanAt(link);
    loan->is_exposed =
        loan->kind == kHook && loan->is_lent && IsGarbage(&graph, loan);
    if (QueueKnot(&graph, loan)) is_sound = CutKnot(&graph, doomed);
  }
  FreeGraph(&graph);

  /* Buffers that outlasted their parent would be reported as leaks. */
  for (int parents_too = 0; is_sound && parents_too <= 1; ++parents_too) {
    for (Py_ssize_t i = 0; i < PyList_Size(doomed); ++i) {
      Count* count = AsCount(PyList_GetItem(doomed, i));
      if (count != NULL && (parents_too || count->parent != NULL)) {
        CloseCount(count);
      }
    }
  }
  Py_DECREF(doomed);
  return PyErr_Occurred() ? NULL : None();
}

static PyObject* OnCollection(PyObject* module, PyObject* args) {
  (void)module;
  const char* phase = NULL;
  PyObject* info = NULL;
  if (!PyArg_ParseTuple(args, "sO!", &phase, &PyDict_Type, &info)) return NULL;
  is_collecting = strcmp(phase, "start") == 0;
  PyObject* generation = PyDict_GetItemString(info, "generation");
  /* An interpreter that is being taken apart may have no modules left. */
  if (generation == NULL || PyLong_AsLong(generation) != 2 ||
      core.hooks.next == &core.hooks || !Py_IsInitialized()) {
    return None();
  }
  if (is_collecting) return BreakCycles();
  for (Link* link = core.hooks.next; link != &core.hooks; link = link->next) {
    LoanAt(link)->is_exposed = false;
  }
  return None();
}

static PyObject* IsCollecting(PyObject* module, PyObject* unused) {
  (void)module, (void)unused;
  return PyBool_FromLong(is_collecting);
}

static PyObject* CountCuts(PyObject* module, PyObject* unused) {
  (void)module, (void)unused;
  return PyLong_FromUnsignedLong(cut_count);
}

static PyObject* HasDyingOwners(PyObject* module, PyObject* unused) {
  (void)module, (void)unused;
  const time_t now = time(NULL);
  Link* link = core.hooks.next;
  while (link != &core.hooks && LoanAt(link)->awaited_until <= now) {
    link = link->next;
  }
  return PyBool_FromLong(link != &core.hooks);
}

PyMethodDef cycle_functions[] = {
    {"on_collection", OnCollection, METH_VARARGS, NULL},
    {"is_collecting", IsCollecting, METH_NOARGS, NULL},
    {"count_cuts", CountCuts, METH_NOARGS, NULL},
    {"has_dying_owners", HasDyingOwners, METH_NOARGS, NULL},
    {0},
};
