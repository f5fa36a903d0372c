/* Copies. Through cffi, converting the arguments would take several times as
 * long as the runtime does. */
#include "core.h"

typedef struct Copy {
  void* handle;     /* the stream, or the executor of a blocking copy */
  Backlog* backlog; /* NULL for a blocking copy */
  Slice* to;        /* NULL for host memory, as is the next */
  Slice* from;
  PyObject* host;
  SE_OpOptions options;
  bool is_checked; /* by Python, which can explain what is wrong */
} Copy;

static Slice* AsSlice(PyObject* object) {
  return PyObject_TypeCheck(object, core.slice_type) ? (Slice*)object : NULL;
}

static bool SlicesAgree(const Slice* one, const Slice* other) {
  return *one->element == 0 || *other->element == 0 ||
         strcmp(one->element, other->element) == 0;
}

static bool HostAgrees(const Slice* slice, PyObject* host, const char* format) {
  if (format == NULL || strchr(format, 'O') != NULL) return false;
  return *slice->element == 0 || strcmp(slice->element, format) == 0 ||
         (strcmp(format, "B") == 0 && !PyObject_HasAttrString(host, "dtype"));
}

static SE_Status* Enqueue(const Copy* copy, const PyBuffer* host) {
  const SE_ExecutorApiFn* api = core.api;
  if (copy->from == NULL) {
    return api->Stream_CopyFromHost(copy->handle, &copy->to->memory, host->data,
                                    host->size, &copy->options);
  }
  if (copy->to == NULL) {
    return api->Stream_CopyToHost(copy->handle, host->data, host->size,
                                  &copy->from->memory, &copy->options);
  }
  return api->Stream_Copy(copy->handle, &copy->to->memory, &copy->from->memory,
                          copy->options.label != NULL ? &copy->options : NULL);
}

static SE_Status* CopyAtOnce(const Copy* copy, const PyBuffer* host) {
  const SE_ExecutorApiFn* api = core.api;
  if (copy->from == NULL) {
    return api->Executor_CopyFromHost(copy->handle, &copy->to->memory,
                                      host->data, host->size);
  }
  if (copy->to == NULL) {
    return api->Executor_CopyToHost(copy->handle, host->data, host->size,
                                    &copy->from->memory);
  }
  return api->Executor_Copy(copy->handle, &copy->to->memory,
                            &copy->from->memory);
}

/* There is a loan if there is host memory. */
static PyObject* Perform(const Copy* copy, Loan* loan) {
  const PyBuffer* host = loan != NULL ? &loan->bytes : NULL;
  Interruption interruption;
  BeginCall(&interruption);
  PyThreadState* thread = PyEval_SaveThread();
  SE_Status* status =
      copy->backlog != NULL ? Enqueue(copy, host) : CopyAtOnce(copy, host);
  PyEval_RestoreThread(thread);

  if (status != NULL) {
    if (loan != NULL) EndLoan(loan);
  } else if (copy->backlog != NULL) {
    if (loan != NULL && loan->is_lent) AddToBacklog(loan, copy->backlog);
    if (copy->to != NULL) {
      PyObject* earlier = copy->to->count->writer;
      copy->to->count->writer = Py_NewRef(copy->backlog->untold);
      Py_XDECREF(earlier);
    }
  }
  return EndCall(status);
}

static PyObject* CopyWithHost(Copy* copy, Loan* loan) {
  /* NumPy has no format for some types, but gives their bytes. */
  const int flags = kPyCContiguous | (copy->to == NULL ? kPyWritable : 0) |
                    (copy->is_checked ? 0 : kPyWithFormat);
  if (!BorrowBytes(loan, copy->host, flags)) {
    if (copy->is_checked || !PyErr_ExceptionMatches(PyExc_Exception)) {
      return NULL;
    }
    PyErr_Clear();
    return Py_NewRef(Py_NotImplemented);
  }
  if (!copy->is_checked && !HostAgrees(copy->to != NULL ? copy->to : copy->from,
                                       copy->host, loan->bytes.format)) {
    return Py_NewRef(Py_NotImplemented);
  }
  if (copy->backlog == NULL) return Perform(copy, loan);

  copy->options.destructor = NoteFinished;
  copy->options.destructor_data = loan;
  Lend(loan);
  return Perform(copy, loan);
}

static PyObject* CopyFunction(PyObject* module, PyObject* const* args,
                              Py_ssize_t count) {
  (void)module;
  if (count < 4 || Py_TYPE(args[0]) != core.count_type ||
      (args[1] != Py_None && !PyObject_TypeCheck(args[1], core.backlog_type))) {
    return PyErr_Format(PyExc_TypeError, "copy needs a count and a backlog");
  }
  Copy copy = {.handle = ((Count*)args[0])->output.opaque,
               .backlog = args[1] != Py_None ? (Backlog*)args[1] : NULL,
               .to = AsSlice(args[2]),
               .from = AsSlice(args[3]),
               .options = {.struct_size = sizeof(SE_OpOptions)},
               .is_checked = count > 4};
  if (copy.is_checked && args[4] != Py_None) {
    copy.options.label = PyBytes_AsString(args[4]);
    if (copy.options.label == NULL) return NULL;
  }
  if (copy.to != NULL ? copy.to->read_only : copy.from == NULL) {
    return Py_NewRef(Py_NotImplemented);
  }
  if (copy.to != NULL && copy.from != NULL) {
    return copy.is_checked || SlicesAgree(copy.to, copy.from)
               ? Perform(&copy, NULL)
               : Py_NewRef(Py_NotImplemented);
  }

  copy.host = args[copy.to == NULL ? 2 : 3];
  Loan* loan = NewLoan(kHostMemory);
  if (loan == NULL) return NULL;
  PyObject_GC_UnTrack(loan); /* millions may be queued, and none is garbage */
  PyObject* outcome = CopyWithHost(&copy, loan);
  Py_DECREF((PyObject*)loan);
  return outcome;
}

PyMethodDef copy_functions[] = {
    {"copy", (PyCFunction)(void (*)(void))CopyFunction, METH_FASTCALL, NULL},
    {0},
};
