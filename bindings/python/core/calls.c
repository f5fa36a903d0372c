/* Calls into the runtime and out of it. cffi converts their arguments. */
#include "core.h"

/* An exception such as KeyboardInterrupt, which a hook could not pass on. */
typedef struct Interruption {
  PyObject *type, *value, *traceback;
} Interruption;

/* That of the entry which this thread is in, if any. */
static __thread Interruption* interruption;

PyObject* TakeStatus(SE_Status* status) {
  if (status == NULL) return None();
  const SE_ExecutorApiFn* api = core.api;
  PyObject* failure = Py_BuildValue(
      "iylk", api->Status_Code(status), api->Status_Message(status),
      api->Status_NativeCode(status), api->Status_Flags(status));
  api->Status_Release(status);
  return failure;
}

/* A loan's destructor may run before the entry returns, and runs even if the
 * entry refuses. A count is taken only on success. */
typedef enum { kBeforeCall, kNotCalled, kSucceeded } Stage;

static void HandOver(PyObject* gifts, Stage stage) {
  for (Py_ssize_t i = 0; gifts != NULL && i < PyTuple_Size(gifts); ++i) {
    PyObject* gift = PyTuple_GetItem(gifts, i);
    if (Py_TYPE(gift) == core.count_type) {
      if (stage == kSucceeded) ((Count*)gift)->is_closed = true;
    } else if (Py_TYPE(gift) == core.loan_type) {
      if (stage == kBeforeCall) Lend((Loan*)gift);
      if (stage == kNotCalled) NoteFinished(gift);
    }
  }
}

static PyObject* CallEntry(PyObject* function, PyObject* args,
                           PyObject* named) {
  PyObject* gifts =
      named != NULL ? PyDict_GetItemString(named, "giving") : NULL;
  if (gifts != NULL && !PyTuple_Check(gifts)) {
    return PyErr_Format(PyExc_TypeError, "giving must be a tuple");
  }
  HandOver(gifts, kBeforeCall);
  Interruption own = {0}, *outer = interruption;
  interruption = &own;
  PyObject* result = PyObject_Call(function, args, NULL);
  interruption = outer;
  if (result == NULL) {
    HandOver(gifts, kNotCalled);
    return NULL;
  }

  SE_Status* status = PyLong_AsVoidPtr(result);
  Py_DECREF(result);
  if (status == NULL) HandOver(gifts, kSucceeded);
  if (own.type == NULL) return TakeStatus(status);
  core.api->Status_Release(status);
  PyErr_Restore(own.type, own.value, own.traceback);
  return NULL;
}

static PyObject* MakeEntry(PyObject* module, PyObject* function) {
  (void)module;
  static PyMethodDef call = {"entry", (PyCFunction)(void (*)(void))CallEntry,
                             METH_VARARGS | METH_KEYWORDS, NULL};
  return PyCFunction_New(&call, function);
}

static PyObject* RunLoan(PyObject* module, PyObject* args) {
  (void)module;
  PyObject* handler = PyTuple_GetItem(args, 0);
  PyObject* fallback = PyTuple_GetItem(args, 1);
  PyObject* user_data = PyTuple_GetItem(args, 2);
  Loan* loan = user_data != NULL ? PyLong_AsVoidPtr(user_data) : NULL;
  if (loan == NULL) return NULL;
  /* The loan may be gone, if this thread has been kept waiting since. */
  if (core.has_exited) return Py_NewRef(fallback);

  const Py_ssize_t count = PyTuple_Size(args) - 2;
  PyObject* arguments = PyTuple_New(count);
  if (arguments == NULL) return NULL;
  for (Py_ssize_t i = 0; i < count; ++i) {
    PyObject* each = i == 0 ? (PyObject*)loan : PyTuple_GetItem(args, i + 2);
    PyTuple_SetItem(arguments, i, Py_NewRef(each));
  }

  /* The runtime's threads block signals, and a child process would too. */
  sigset_t own_mask;
  pthread_sigmask(SIG_SETMASK, &loan->signal_mask, &own_mask);
  PyObject* result = PyObject_Call(handler, arguments, NULL);
  pthread_sigmask(SIG_SETMASK, &own_mask, NULL);
  Py_DECREF(arguments);
  if (result != NULL) return result;

  if (interruption != NULL && interruption->type == NULL &&
      !PyErr_ExceptionMatches(PyExc_Exception)) {
    PyErr_Fetch(&interruption->type, &interruption->value,
                &interruption->traceback);
  } else {
    PyErr_WriteUnraisable(handler);
  }
  return Py_NewRef(fallback);
}

PyMethodDef call_functions[] = {
    {"entry", MakeEntry, METH_O, NULL},
    {"run_loan", RunLoan, METH_VARARGS, NULL},
    {0},
};
