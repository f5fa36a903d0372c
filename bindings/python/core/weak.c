/* Clears the weak references to garbage that is not finalized yet. */
#include "graph.h"

/* `waiting` holds a callback, and the cleared reference that it expects. */
static PyObject* CallBackLate(PyObject* waiting, PyObject* stand_in) {
  Py_DECREF(stand_in);
  return PyObject_CallFunctionObjArgs(PyTuple_GetItem(waiting, 0),
                                      PyTuple_GetItem(waiting, 1), NULL);
}

static int NoteCallback(PyObject* callback, void* place) {
  *(PyObject**)place = callback;
  return 0;
}

/* A callback may unmap memory, so it waits for the end of the object. */
static bool ClearWeakReference(const Graph* graph, PyObject* reference,
                               PyObject* object, PyObject* kept) {
  static PyMethodDef late = {"call_back_late", CallBackLate, METH_O, NULL};
  /* These two suit proxies too, and touch nothing of a subclass. */
  PyTypeObject* type = &_PyWeakref_RefType;
  traverseproc traverse = (traverseproc)PyType_GetSlot(type, Py_tp_traverse);
  inquiry clear = (inquiry)PyType_GetSlot(type, Py_tp_clear);

  PyObject* callback = NULL;
  traverse(reference, NoteCallback, &callback);
  if (callback != NULL && PyList_Append(kept, callback) != 0) return false;
  if (callback != NULL && !IsGarbage(graph, reference)) {
    PyObject* waiting = PyTuple_Pack(2, callback, reference);
    PyObject* call = waiting != NULL ? PyCFunction_New(&late, waiting) : NULL;
    PyObject* stand_in = call != NULL ? PyWeakref_NewRef(object, call) : NULL;
    Py_XDECREF(call);
    Py_XDECREF(waiting);
    if (stand_in == NULL) return false;
  }
  clear(reference);
  return true;
}

bool ClearWeakReferences(const Graph* graph, PyObject* object, PyObject* kept) {
  if (PyType_Check(object)) return true; /* its bases need theirs */
  PyObject* references =
      PyObject_CallFunctionObjArgs(core.getweakrefs, object, NULL);
  bool is_done = references != NULL;
  for (Py_ssize_t i = 0; is_done && i < PyList_Size(references); ++i) {
    is_done =
        ClearWeakReference(graph, PyList_GetItem(references, i), object, kept);
  }
  Py_XDECREF(references);
  return is_done;
}
