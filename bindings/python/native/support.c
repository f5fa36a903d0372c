#include "support.h"

#include <pthread.h>
#include <stdlib.h>

#include "python_abi.h"

typedef struct Finished {
  pthread_mutex_t mutex;
  pthread_cond_t not_empty;
  uintptr_t* tokens;
  uint64_t count;
  uint64_t capacity;
} Finished;

#define NONE_FINISHED \
  { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL, 0, 0 }

static Finished finished = NONE_FINISHED;

static int MakeRoom(void) {
  if (finished.count < finished.capacity) return 1;
  const uint64_t capacity = finished.capacity * 2 + 1024;
  uintptr_t* tokens = realloc(finished.tokens, capacity * sizeof(*tokens));
  if (tokens == NULL) return 0;
  finished.tokens = tokens;
  finished.capacity = capacity;
  return 1;
}

void se_python_note_finished(void* token) {
  pthread_mutex_lock(&finished.mutex);
  /* A destructor cannot fail. Without memory, the token's object lives on. */
  if (MakeRoom()) finished.tokens[finished.count++] = (uintptr_t)token;
  if (finished.count == 1) pthread_cond_signal(&finished.not_empty);
  pthread_mutex_unlock(&finished.mutex);
}

void se_python_await_finished(void) {
  pthread_mutex_lock(&finished.mutex);
  while (finished.count == 0) {
    pthread_cond_wait(&finished.not_empty, &finished.mutex);
  }
  pthread_mutex_unlock(&finished.mutex);
}

uint64_t se_python_take_finished(uintptr_t* tokens, uint64_t capacity) {
  uint64_t taken = 0;
  pthread_mutex_lock(&finished.mutex);
  while (taken < capacity && finished.count > 0) {
    tokens[taken++] = finished.tokens[--finished.count];
  }
  pthread_mutex_unlock(&finished.mutex);
  return taken;
}

void se_python_forget_finished(void) { finished = (Finished)NONE_FINISHED; }

/* DLPack's two managed tensors, up to their deleters. */
typedef struct Versioned {
  uint32_t version[2];
  void* owner;
  void (*deleter)(struct Versioned* self);
} Versioned;

typedef struct Unversioned {
  uint64_t tensor[6];
  void* owner;
  void (*deleter)(struct Unversioned* self);
} Unversioned;

/* A consumer renames the capsule when it takes the tensor. */
static void* TensorNamed(PyObject* capsule, const char* name) {
  return PyCapsule_IsValid(capsule, name) ? PyCapsule_GetPointer(capsule, name)
                                          : NULL;
}

void se_python_destroy_capsule(void* capsule) {
  Versioned* versioned = TensorNamed(capsule, "dltensor_versioned");
  if (versioned != NULL) versioned->deleter(versioned);
  Unversioned* unversioned = TensorNamed(capsule, "dltensor");
  if (unversioned != NULL) unversioned->deleter(unversioned);
}
