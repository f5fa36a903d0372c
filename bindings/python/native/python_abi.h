/* The little of CPython's stable ABI that is used here. Declaring it means that
 * building needs no Python.h, and that the result suits every version. Buffers
 * joined that ABI in 3.11, as they had long been. */
#ifndef SE_BINDINGS_PYTHON_NATIVE_PYTHON_ABI_H_
#define SE_BINDINGS_PYTHON_NATIVE_PYTHON_ABI_H_

#include <stdint.h>

typedef struct PyObject PyObject;

typedef struct PyMethodDef {
  const char* name;
  PyObject* (*function)(PyObject* self, PyObject* const* args, intptr_t count);
  int flags;
  const char* doc;
} PyMethodDef;
enum { kPyFastCall = 0x80 };

typedef struct PyBuffer {
  void* data;
  PyObject* owner;
  intptr_t size;
  intptr_t item_size;
  int read_only;
  int rank;
  char* format;
  intptr_t* shape;
  intptr_t* strides;
  intptr_t* suboffsets;
  void* internal;
} PyBuffer;
enum { kPyWritable = 0x1, kPyWithFormat = 0x4, kPyCContiguous = 0x38 };

int PyObject_GetBuffer(PyObject* object, PyBuffer* buffer, int flags);
void PyBuffer_Release(PyBuffer* buffer);
int PyCapsule_IsValid(PyObject* capsule, const char* name);
void* PyCapsule_GetPointer(PyObject* capsule, const char* name);
void PyErr_Clear(void);
void* PyEval_SaveThread(void);
void PyEval_RestoreThread(void* thread);
void* PyLong_AsVoidPtr(PyObject* number);
PyObject* PyLong_FromLong(long number);
PyObject* PyLong_FromVoidPtr(void* pointer);

#endif /* SE_BINDINGS_PYTHON_NATIVE_PYTHON_ABI_H_ */
