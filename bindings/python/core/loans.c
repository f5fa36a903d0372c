/* Loan and Backlog: what Python has given to the runtime. */
#include "core.h"

static void Isolate(Link* link) { link->previous = link->next = link; }

static void Append(Link* list, Link* link) {
  link->previous = list->previous;
  link->next = list;
  list->previous = list->previous->next = link;
}

static void Unlink(Link* link) {
  link->previous->next = link->next;
  link->next->previous = link->previous;
  Isolate(link);
}

/* --- Loan ---------------------------------------------------------------- */

Loan* NewLoan(LoanKind kind) {
  Loan* loan = (Loan*)PyType_GenericAlloc(core.loan_type, 0);
  if (loan == NULL) return NULL;
  Isolate(&loan->link);
  loan->kind = kind;
  return loan;
}

void Lend(Loan* loan) {
  loan->is_lent = true;
  Py_INCREF((PyObject*)loan);
}

bool BorrowBytes(Loan* loan, PyObject* exporter, int flags) {
  /* The caller's memoryview could not be released while it exports. */
  PyObject* own = PyMemoryView_Check(exporter)
                      ? PyMemoryView_FromObject(exporter)
                      : Py_NewRef(exporter);
  if (own == NULL) return false;
  const int error = PyObject_GetBuffer(own, &loan->bytes, flags);
  Py_DECREF(own);
  return error == 0;
}

void EndLoan(Loan* loan) {
  /* Letting go may run any code, which may even free the loan. */
  PyObject* value = loan->value;
  PyBuffer bytes = loan->bytes;
  loan->value = loan->bytes.owner = NULL;
  Unlink(&loan->link);
  PyBuffer_Release(&bytes);
  Py_XDECREF(value);
}

static PyObject* MakeLoan(PyTypeObject* type, PyObject* args, PyObject* named) {
  (void)type, (void)named;
  int kind = 0;
  PyObject* value = NULL;
  if (!PyArg_ParseTuple(args, "iO", &kind, &value)) return NULL;
  Loan* loan = NewLoan(kind);
  if (loan == NULL) return NULL;
  loan->value = Py_NewRef(value);
  if (kind != kSequel) pthread_sigmask(SIG_BLOCK, NULL, &loan->signal_mask);
  Append(kind >= kHook ? &core.hooks : &core.code, &loan->link);
  return (PyObject*)loan;
}

static void DeallocateLoan(Loan* loan) {
  PyObject_GC_UnTrack(loan);
  EndLoan(loan);
  FreeObject(loan);
}

static int TraverseLoan(Loan* loan, visitproc visit, void* arg) {
  Py_VISIT(loan->value);
  /* The collector would clear an exporter of bytes that are still exported, and
   * crash if that is a memoryview. It clears nothing that is lent. */
  if (loan->is_lent) Py_VISIT(loan->bytes.owner);
  if (loan->is_exposed) Py_VISIT(loan);
  return 0;
}

static int ClearLoan(Loan* loan) {
  Py_CLEAR(loan->value);
  return 0;
}

static PyObject* LoanAsInt(Loan* loan) { return PyLong_FromVoidPtr(loan); }

static PyObject* GetValue(PyObject* self, void* unused) {
  (void)unused;
  /* The collector may be half-way through the value of an exposed one. */
  const Loan* loan = (Loan*)self;
  return loan->value == NULL || loan->is_exposed ? None()
                                                 : Py_NewRef(loan->value);
}

static PyObject* HoldBytes(PyObject* self, PyObject* writable) {
  Loan* loan = (Loan*)self;
  if (loan->value == NULL || loan->bytes.owner != NULL) {
    return PyErr_Format(PyExc_ValueError, "the loan has ended, or has bytes");
  }
  const int flags = kPyCContiguous | (writable == Py_True ? kPyWritable : 0);
  if (!BorrowBytes(loan, loan->value, flags)) return NULL;
  return Py_BuildValue("kn", loan->bytes.data, loan->bytes.size);
}

static PyObject* End(PyObject* self, PyObject* unused) {
  (void)unused;
  EndLoan((Loan*)self);
  return None();
}

static PyMethodDef loan_methods[] = {
    {"hold_bytes", HoldBytes, METH_O, NULL},
    {"end", End, METH_NOARGS, NULL},
    {0},
};
static PyGetSetDef loan_properties[] = {
    {"value", GetValue, NULL, NULL, NULL},
    {0},
};
static PyType_Slot loan_slots[] = {
    {Py_tp_new, MakeLoan},           {Py_tp_dealloc, DeallocateLoan},
    {Py_tp_traverse, TraverseLoan},  {Py_tp_clear, ClearLoan},
    {Py_nb_int, LoanAsInt},          {Py_tp_methods, loan_methods},
    {Py_tp_getset, loan_properties}, {0},
};
PyType_Spec loan_spec = {"se_runtime._core.Loan", sizeof(Loan), 0,
                         Py_TPFLAGS_HAVE_GC, loan_slots};

/* --- Backlog ------------------------------------------------------------- */

void AddToBacklog(Loan* loan, Backlog* backlog) {
  loan->ticket = ++core.last_ticket;
  Append(&backlog->loans, &loan->link);
}

static PyObject* NewBacklog(PyTypeObject* type, PyObject* args,
                            PyObject* named) {
  (void)args, (void)named;
  Backlog* backlog = (Backlog*)PyType_GenericAlloc(type, 0);
  if (backlog == NULL) return NULL;
  Isolate(&backlog->loans);
  backlog->untold = PyList_New(0);
  if (backlog->untold == NULL) Py_CLEAR(backlog);
  return (PyObject*)backlog;
}

static void DeallocateBacklog(Backlog* backlog) {
  PyObject_GC_UnTrack(backlog);
  Unlink(&backlog->loans); /* they stay a list, without a head */
  Py_XDECREF(backlog->untold);
  FreeObject(backlog);
}

static int TraverseBacklog(Backlog* backlog, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE((PyObject*)backlog));
  Py_VISIT(backlog->untold);
  return 0;
}

static PyObject* EndLoans(PyObject* self, PyObject* number) {
  const uint64_t ticket = PyLong_AsUnsignedLong(number);
  if (PyErr_Occurred()) return NULL;
  Link* loans = &((Backlog*)self)->loans;
  while (loans->next != loans && LoanAt(loans->next)->ticket < ticket) {
    EndLoan(LoanAt(loans->next));
  }
  return None();
}

static PyMethodDef backlog_methods[] = {
    {"end_loans", EndLoans, METH_O, NULL},
    {0},
};
static PyMemberDef backlog_members[] = {
    {"untold", T_OBJECT, offsetof(Backlog, untold), READONLY, NULL},
    {0},
};
static PyType_Slot backlog_slots[] = {
    {Py_tp_new, NewBacklog},           {Py_tp_dealloc, DeallocateBacklog},
    {Py_tp_traverse, TraverseBacklog}, {Py_tp_methods, backlog_methods},
    {Py_tp_members, backlog_members},  {0},
};
PyType_Spec backlog_spec = {"se_runtime._core.Backlog", sizeof(Backlog), 0,
                            Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_BASETYPE,
                            backlog_slots};

static PyObject* NextTicket(PyObject* module, PyObject* unused) {
  (void)module, (void)unused;
  return PyLong_FromUnsignedLong(++core.last_ticket);
}

PyMethodDef loan_functions[] = {
    {"next_ticket", NextTicket, METH_NOARGS, NULL},
    {0},
};
