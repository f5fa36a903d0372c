/* The three queued copies as Python functions. Through cffi, converting their
 * arguments takes several times as long as the runtime does.
 *
 * Each is bound to the table's address and takes (stream, destination, source),
 * then a token if host memory is borrowed. Handles and slices are integers, and
 * host memory is a memoryview. The result is the status as an integer, or
 * kDeclined if nothing was done: Python then takes the long way, which explains
 * what is wrong. */
#include <stddef.h>
#include <string.h>

#include "python_abi.h"
#include "se_c_api.h"
#include "support.h"

enum { kDeclined = -1 };

static const SE_ExecutorApiFn* TableWithCopies(PyObject* address) {
  const SE_ExecutorApiFn* api = PyLong_AsVoidPtr(address);
  return api->struct_size > offsetof(SE_ExecutorApiFn, Stream_CopyToHost)
             ? api
             : NULL;
}

static PyObject* Copy(PyObject* table, PyObject* const* args, intptr_t count) {
  const SE_ExecutorApiFn* api = TableWithCopies(table);
  if (api == NULL || count != 3) return PyLong_FromLong(kDeclined);
  SE_Stream* stream = PyLong_AsVoidPtr(args[0]);
  const SE_DeviceMemoryBase* destination = PyLong_AsVoidPtr(args[1]);
  const SE_DeviceMemoryBase* source = PyLong_AsVoidPtr(args[2]);

  void* thread = PyEval_SaveThread();
  SE_Status* status = api->Stream_Copy(stream, destination, source, NULL);
  PyEval_RestoreThread(thread);
  return PyLong_FromVoidPtr(status);
}

/* Whether the view is plain, dense bytes. It goes on holding them itself. */
static int FindBytes(PyObject* view, int flags, void** data, uint64_t* size) {
  PyBuffer buffer;
  if (PyObject_GetBuffer(view, &buffer,
                         flags | kPyWithFormat | kPyCContiguous) != 0) {
    PyErr_Clear();
    return 0;
  }
  const int may_hold_objects = strchr(buffer.format, 'O') != NULL;
  *data = buffer.data;
  *size = (uint64_t)buffer.size;
  PyBuffer_Release(&buffer);
  return !may_hold_objects;
}

static PyObject* CopyHost(PyObject* table, PyObject* const* args,
                          intptr_t count, int to_host) {
  const SE_ExecutorApiFn* api = TableWithCopies(table);
  void* host = NULL;
  uint64_t size = 0;
  if (api == NULL || count != 4 ||
      !FindBytes(args[to_host ? 1 : 2], to_host ? kPyWritable : 0, &host,
                 &size)) {
    return PyLong_FromLong(kDeclined);
  }
  SE_Stream* stream = PyLong_AsVoidPtr(args[0]);
  const SE_DeviceMemoryBase* slice = PyLong_AsVoidPtr(args[to_host ? 2 : 1]);
  const SE_OpOptions options = {.struct_size = sizeof(options),
                                .destructor = se_python_note_finished,
                                .destructor_data = PyLong_AsVoidPtr(args[3])};

  void* thread = PyEval_SaveThread();
  SE_Status* status =
      to_host ? api->Stream_CopyToHost(stream, host, size, slice, &options)
              : api->Stream_CopyFromHost(stream, slice, host, size, &options);
  PyEval_RestoreThread(thread);
  return PyLong_FromVoidPtr(status);
}

static PyObject* CopyFromHost(PyObject* table, PyObject* const* args,
                              intptr_t count) {
  return CopyHost(table, args, count, /*to_host=*/0);
}

static PyObject* CopyToHost(PyObject* table, PyObject* const* args,
                            intptr_t count) {
  return CopyHost(table, args, count, /*to_host=*/1);
}

const void* se_python_find_method(const char* name) {
  static const PyMethodDef methods[] = {
      {"Stream_Copy", Copy, kPyFastCall, NULL},
      {"Stream_CopyFromHost", CopyFromHost, kPyFastCall, NULL},
      {"Stream_CopyToHost", CopyToHost, kPyFastCall, NULL},
  };
  for (size_t i = 0; i < sizeof(methods) / sizeof(*methods); ++i) {
    if (strcmp(methods[i].name, name) == 0) return &methods[i];
  }
  return NULL;
}
