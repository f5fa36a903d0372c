/* The "hardware" of the native driver: queues, each run by a thread. */
#ifndef SE_TESTS_FROZEN_NATIVE_QUEUES_H_
#define SE_TESTS_FROZEN_NATIVE_QUEUES_H_

#define _POSIX_C_SOURCE 200809L

#include "se_c_api.h"

/* The start of a block from NewWork, which is freed once it has run or been
 * skipped. The rest of the block is the function's own. */
typedef struct Work {
  SE_Code (*run)(struct Work* self, SE_Error* error);
  struct Work* next;
  SE_DriverEvent* signalled;
  SE_DriverEvent* awaited;
} Work;

/* Zeroed. */
void* NewWork(uint64_t size, SE_Code (*run)(Work* self, SE_Error* error));

/* Runs the work now if queue is NULL. After work has failed, a queue skips the
 * rest, and its events give the failure. */
SE_Code Submit(SE_DriverQueue* queue, Work* work, SE_Error* error);

/* A native queue or event is the driver's own, and an import shares it. */
SE_Code CreateQueue(SE_DriverDevice* device, int32_t priority,
                    SE_DriverQueue** queue, SE_Error* error);
SE_Code ImportQueue(SE_DriverDevice* device, void* native,
                    SE_DriverQueue** queue, SE_Error* error);
void DestroyQueue(SE_DriverDevice* device, SE_DriverQueue* queue);

SE_Code RecordEvent(SE_DriverDevice* device, SE_DriverQueue* queue,
                    uint32_t flags, SE_DriverEvent** event, SE_Error* error);
SE_Code ImportEvent(SE_DriverDevice* device, void* native,
                    SE_DriverEvent** event, SE_Error* error);
void ReleaseEvent(SE_DriverDevice* device, SE_DriverEvent* event);
SE_Code QueryEvent(SE_DriverDevice* device, SE_DriverEvent* event,
                   uint32_t* done, SE_Error* error);
SE_Code WaitEvent(SE_DriverDevice* device, SE_DriverQueue* queue,
                  SE_DriverEvent* event, SE_Error* error);
SE_Code Elapsed(SE_DriverDevice* device, SE_DriverEvent* start,
                SE_DriverEvent* stop, uint64_t* nanoseconds, SE_Error* error);

#endif /* SE_TESTS_FROZEN_NATIVE_QUEUES_H_ */
