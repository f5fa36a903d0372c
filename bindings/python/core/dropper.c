/* Takes loans back from the runtime, until exit.
 *
 * A destructor that took the interpreter's lock would fight the enqueuing
 * thread for it after every operation. So it only notes its loan, and a thread
 * of ours drops them in batches. */
#include "core.h"
/* After Python's header. */
#include <semaphore.h>

static const useconds_t kBatchMicroseconds = 10000;
/* For another thread's finalizer, which may be waiting for this thread. */
static const time_t kPatienceSeconds = 1;
/* Code that runs at exit gets this long; then it is left as a daemon's is. */
static const uint64_t kExitTimeoutNs = 2000000000;

/* Its address is also the SE_ExecutorOptions.client. */
static struct {
  /* A stack, which any thread may push to and is only ever emptied whole. */
  Loan* noted;
  sem_t not_empty;
  Loan* due; /* taken from there, the oldest first */
  /* Whoever has held it knows that the loans noted before are dealt with. */
  pthread_mutex_t dropping;
  bool is_started;
  bool is_exiting;
} dropper;

/* The child of a fork keeps what the parent had lent: finalizing that could
 * undo the parent's work. */
void ResetDropper(void) {
  dropper.noted = dropper.due = NULL;
  dropper.dropping = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
  dropper.is_started = dropper.is_exiting = core.has_exited = false;
  sem_init(&dropper.not_empty, 0, 0);
}

void NoteFinished(void* loan) {
  /* cffi can run out of memory for the status of a call that was refused. */
  if (__atomic_exchange_n(&((Loan*)loan)->is_noted, true, __ATOMIC_RELAXED))
    return;
  Loan* top = __atomic_load_n(&dropper.noted, __ATOMIC_RELAXED);
  do {
    ((Loan*)loan)->next_finished = top;
  } while (!__atomic_compare_exchange_n(&dropper.noted, &top, loan, true,
                                        __ATOMIC_RELEASE, __ATOMIC_RELAXED));
  if (top == NULL) sem_post(&dropper.not_empty);
}

static Loan* TakeFinished(void) {
  if (dropper.due == NULL) {
    Loan* loan = __atomic_exchange_n(&dropper.noted, NULL, __ATOMIC_ACQUIRE);
    while (loan != NULL) {
      Loan* earlier = loan->next_finished;
      loan->next_finished = dropper.due;
      dropper.due = loan;
      loan = earlier;
    }
  }
  Loan* first = dropper.due;
  if (first != NULL) dropper.due = first->next_finished;
  return first;
}

/* False if a sequel has raised an exception. */
static bool Drop(Loan* loan) {
  PyObject* sequel = loan->kind == kSequel ? Py_XNewRef(loan->value) : NULL;
  loan->is_lent = loan->is_exposed = false;
  EndLoan(loan);
  Py_DECREF((PyObject*)loan);
  if (sequel == NULL) return true;
  PyObject* result = PyObject_CallNoArgs(sequel);
  Py_DECREF(sequel);
  Py_XDECREF(result);
  return result != NULL;
}

static bool BeginDropping(void) {
  if (pthread_mutex_trylock(&dropper.dropping) == 0) return true;
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += kPatienceSeconds;
  PyThreadState* thread = PyEval_SaveThread();
  const int error = pthread_mutex_timedlock(&dropper.dropping, &deadline);
  PyEval_RestoreThread(thread);
  return error == 0;
}

static PyObject* DropFinished(PyObject* module, PyObject* unused) {
  (void)module, (void)unused;
  const bool is_locked = BeginDropping();
  Loan* loan = TakeFinished();
  while (loan != NULL && Drop(loan)) loan = TakeFinished();
  if (is_locked) pthread_mutex_unlock(&dropper.dropping);
  if (loan == NULL) return None();
  sem_post(&dropper.not_empty); /* for the rest */
  return NULL;
}

static PyObject* KeepDropping(PyObject* module, PyObject* unused) {
  for (;;) {
    PyThreadState* thread = PyEval_SaveThread();
    sem_wait(&dropper.not_empty);
    usleep(kBatchMicroseconds);
    /* Others who drop leave their signals behind. */
    while (sem_trywait(&dropper.not_empty) == 0) continue;
    PyEval_RestoreThread(thread);
    PyObject* result = DropFinished(module, unused);
    if (result == NULL) PyErr_WriteUnraisable(NULL);
    Py_XDECREF(result);
  }
  return NULL;
}

static PyObject* StartClient(PyObject* module, PyObject* start_thread) {
  static PyMethodDef body = {"se-dropper", KeepDropping, METH_NOARGS, NULL};
  if (dropper.is_exiting) return None();
  if (!dropper.is_started) {
    PyObject* thread = PyObject_CallFunction(start_thread, "N()",
                                             PyCFunction_New(&body, module));
    if (thread == NULL) return NULL;
    Py_DECREF(thread);
    dropper.is_started = true;
  }
  return PyLong_FromVoidPtr(&dropper);
}

/* The values go together at the end, as dropping one may change the list. */
static void EndHooks(void) {
  PyObject* values = PyList_New(0);
  for (Link* link = core.hooks.next; values != NULL && link != &core.hooks;
       link = link->next) {
    Loan* loan = LoanAt(link);
    if (loan->kind == kHook && loan->value != NULL &&
        PyList_Append(values, loan->value) == 0) {
      Py_CLEAR(loan->value);
    }
  }
  Py_XDECREF(values);
}

static PyObject* Quiesce(PyObject* module, PyObject* unused) {
  (void)module, (void)unused;
  dropper.is_exiting = true;
  if (!dropper.is_started) return None();
  PyThreadState* thread = PyEval_SaveThread();
  core.api->Status_Release(core.api->Runtime_Quiesce(&dropper, kExitTimeoutNs));
  PyEval_RestoreThread(thread);
  core.has_exited = true;
  /* Code must keep nothing from being finalized. Memory stays for good, since
   * the device may still touch it. */
  while (core.code.next != &core.code) EndLoan(LoanAt(core.code.next));
  EndHooks();
  return PyErr_Occurred() ? NULL : None();
}

PyMethodDef dropper_functions[] = {
    {"start_client", StartClient, METH_O, NULL},
    {"drop_finished", DropFinished, METH_NOARGS, NULL},
    {"quiesce", Quiesce, METH_NOARGS, NULL},
    {0},
};
