#include "native_queues.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

typedef struct Outcome {
  SE_Code code;
  char message[1024];
} Outcome;

struct SE_DriverQueue {
  int counts;
  pthread_t thread;
  pthread_cond_t has_work;
  Work* first;
  Work* last;
  Outcome outcome; /* its thread's own */
};

struct SE_DriverEvent {
  int counts;
  int done;
  uint64_t time_ns;
  Outcome outcome;
};

/* Guards all queues and events. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t event_done = PTHREAD_COND_INITIALIZER;

static void* Zeroed(uint64_t size) {
  void* block = calloc(1, size);
  if (block == NULL) abort();
  return block;
}

static int AddCount(int* counts, int addend) {
  pthread_mutex_lock(&mutex);
  const int sum = *counts += addend;
  pthread_mutex_unlock(&mutex);
  return sum;
}

void* NewWork(uint64_t size, SE_Code (*run)(Work* self, SE_Error* error)) {
  Work* work = Zeroed(size);
  work->run = run;
  return work;
}

static void Signal(SE_DriverEvent* event, const Outcome* outcome) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  pthread_mutex_lock(&mutex);
  event->done = 1;
  event->time_ns = now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
  event->outcome = *outcome;
  pthread_cond_broadcast(&event_done);
  pthread_mutex_unlock(&mutex);
}

/* NULL once the queue is empty and destroyed. */
static Work* TakeWork(SE_DriverQueue* queue) {
  pthread_mutex_lock(&mutex);
  while (queue->first == NULL && queue->counts > 0) {
    pthread_cond_wait(&queue->has_work, &mutex);
  }
  Work* work = queue->first;
  if (work != NULL) {
    queue->first = work->next;
    while (work->awaited != NULL && !work->awaited->done) {
      pthread_cond_wait(&event_done, &mutex);
    }
  }
  pthread_mutex_unlock(&mutex);
  return work;
}

static void* RunQueue(void* data) {
  SE_DriverQueue* queue = data;
  Outcome* outcome = &queue->outcome;
  for (Work* work; (work = TakeWork(queue)) != NULL; free(work)) {
    if (work->signalled != NULL) {
      Signal(work->signalled, outcome);
      ReleaseEvent(NULL, work->signalled);
    } else if (work->awaited != NULL) {
      ReleaseEvent(NULL, work->awaited);
    } else if (outcome->code == SE_OK) {
      SE_Error error = {.struct_size = sizeof(error),
                        .message = outcome->message,
                        .message_capacity = sizeof(outcome->message)};
      outcome->code = work->run(work, &error);
    }
  }
  return NULL;
}

SE_Code Submit(SE_DriverQueue* queue, Work* work, SE_Error* error) {
  if (queue == NULL) {
    const SE_Code code = work->run(work, error);
    free(work);
    return code;
  }
  pthread_mutex_lock(&mutex);
  *(queue->first == NULL ? &queue->first : &queue->last->next) = work;
  queue->last = work;
  pthread_cond_signal(&queue->has_work);
  pthread_mutex_unlock(&mutex);
  return SE_OK;
}

SE_Code CreateQueue(SE_DriverDevice* device, int32_t priority,
                    SE_DriverQueue** queue, SE_Error* error) {
  (void)device;
  (void)priority;
  SE_DriverQueue* created = Zeroed(sizeof(*created));
  created->counts = 1;
  pthread_cond_init(&created->has_work, NULL);
  if (pthread_create(&created->thread, NULL, RunQueue, created) != 0) {
    free(created);
    snprintf(error->message, error->message_capacity, "no thread is left");
    return SE_RESOURCE_EXHAUSTED;
  }
  *queue = created;
  return SE_OK;
}

SE_Code ImportQueue(SE_DriverDevice* device, void* native,
                    SE_DriverQueue** queue, SE_Error* error) {
  (void)device;
  (void)error;
  *queue = native;
  AddCount(&(*queue)->counts, 1);
  return SE_OK;
}

void DestroyQueue(SE_DriverDevice* device, SE_DriverQueue* queue) {
  (void)device;
  if (AddCount(&queue->counts, -1) > 0) return;
  pthread_cond_signal(&queue->has_work);
  pthread_join(queue->thread, NULL);
  pthread_cond_destroy(&queue->has_work);
  free(queue);
}

SE_Code RecordEvent(SE_DriverDevice* device, SE_DriverQueue* queue,
                    uint32_t flags, SE_DriverEvent** event, SE_Error* error) {
  (void)device;
  (void)flags;
  Work* work = NewWork(sizeof(Work), NULL);
  *event = work->signalled = Zeroed(sizeof(**event));
  (*event)->counts = 2;
  return Submit(queue, work, error);
}

SE_Code ImportEvent(SE_DriverDevice* device, void* native,
                    SE_DriverEvent** event, SE_Error* error) {
  (void)device;
  (void)error;
  *event = native;
  AddCount(&(*event)->counts, 1);
  return SE_OK;
}

void ReleaseEvent(SE_DriverDevice* device, SE_DriverEvent* event) {
  (void)device;
  if (AddCount(&event->counts, -1) == 0) free(event);
}

SE_Code QueryEvent(SE_DriverDevice* device, SE_DriverEvent* event,
                   uint32_t* done, SE_Error* error) {
  (void)device;
  pthread_mutex_lock(&mutex);
  *done = event->done;
  pthread_mutex_unlock(&mutex);
  if (!*done || event->outcome.code == SE_OK) return SE_OK;
  snprintf(error->message, error->message_capacity, "%s",
           event->outcome.message);
  return event->outcome.code;
}

SE_Code WaitEvent(SE_DriverDevice* device, SE_DriverQueue* queue,
                  SE_DriverEvent* event, SE_Error* error) {
  (void)device;
  Work* work = NewWork(sizeof(Work), NULL);
  work->awaited = event;
  AddCount(&event->counts, 1);
  return Submit(queue, work, error);
}

SE_Code Elapsed(SE_DriverDevice* device, SE_DriverEvent* start,
                SE_DriverEvent* stop, uint64_t* nanoseconds, SE_Error* error) {
  (void)device;
  (void)error;
  *nanoseconds = stop->time_ns - start->time_ns;
  return SE_OK;
}
