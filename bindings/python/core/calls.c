/* Calls into the runtime and out of it. cffi converts their arguments. */
#include "core.h"

/* That of the call which this thread is in, if any. */
static __thread Interruption* interruption;

void BeginCall(Interruption* own) {
  *own = (Interruption){.outer = interruption};
  interruption = own;
}

PyObject* EndCall(SE_Status* status) {
  const SE_ExecutorApiFn* api = core.api;
  const Interruption* own = interruption;
  interruption = own->outer;
  PyObject* outcome = NULL;
  if (own->type != NULL) {
    PyErr_Restore(own->type, own->value, own->traceback);
  } else if (status != NULL) {
    outcome = Py_BuildValue(
        "iylk", api->Status_Code(status), api->Status_Message(status),
        api->Status_NativeCode(status), api->Status_Flags(status));
  } else if (!PyErr_Occurred()) {
    return None();
  }
  api->Status_Release(status);
  return outcome;
}

/* A loan's destructor may run before the entry returns, and runs even if the
 * entry refuses. A count is taken only on success. */
typedef enum { kBeforeCall, kRaised, kSucceeded } Stage;

static void HandOver(PyObject* gifts, Stage stage) {
  for (Py_ssize_t i = 0; gifts != NULL && i < PyTuple_Size(gifts); ++i) {
    PyObject* gift = PyTuple_GetItem(gifts, i);
    if (Py_TYPE(gift) == core.count_type) {
      if (stage == kSucceeded) ((Count*)gift)->is_closed = true;
    } else if (Py_TYPE(gift) == core.loan_type) {
      if (stage == kBeforeCall) Lend((Loan*)gift);
      if (stage == kRaised) NoteFinished(gift);
    }
  }
}

static PyObject* CallEntry(PyObject* function, PyObject* args,
                           PyObject* named) {
  PyObject* gifts = NULL; /* there is no other keyword */
  if (named != NULL && PyDict_Next(named, &(Py_ssize_t){0}, NULL, &gifts) &&
      !PyTuple_Check(gifts)) {
    return PyErr_Format(PyExc_TypeError, "giving must be a tuple");
  }
  HandOver(gifts, kBeforeCall);
  Interruption own;
  BeginCall(&own);
  PyObject* result = PyObject_Call(function, args, NULL);
  if (result == NULL) {
    HandOver(gifts, kRaised);
    return EndCall(NULL);
  }
  SE_Status* status = PyLong_AsVoidPtr(result);
  Py_DECREF(result);
  if (status == NULL) HandOver(gifts, kSucceeded);
  return EndCall(status);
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
