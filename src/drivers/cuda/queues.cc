// Streams and events, our own and imported ones.
#include <algorithm>
#include <cmath>
#include <memory>

#include "driver.h"

struct SE_DriverEvent {
  CUevent handle;
  bool imported;
};

namespace se::cuda {
namespace {

SE_Code CreateQueue(SE_DriverDevice* device, int32_t priority,
                    SE_DriverQueue** out, SE_Error* error) {
  int least = 0;
  int greatest = 0;
  SE_CUDA_CALL(CtxGetStreamPriorityRange, &least, &greatest);
  // CUDA's default is its least, which would leave nothing for low to be below.
  const int native_priority = priority == SE_PRIORITY_HIGH ? greatest
                              : priority == SE_PRIORITY_LOW
                                  ? least
                                  : (least + greatest) / 2;
  auto queue = std::make_unique<SE_DriverQueue>();
  queue->device = device;
  SE_CUDA_CALL(StreamCreateWithPriority, &queue->stream, CU_STREAM_NON_BLOCKING,
               native_priority);
  *out = queue.release();
  return SE_OK;
}

void DestroyQueue(SE_DriverDevice* device, SE_DriverQueue* handle) {
  const std::unique_ptr<SE_DriverQueue> queue(handle);
  if (queue->imported) return;
  GiveBack(device->context, cu.StreamDestroy, queue->stream);
}

SE_Code RecordEvent(SE_DriverDevice* /*device*/, SE_DriverQueue* queue,
                    uint32_t flags, SE_DriverEvent** out, SE_Error* error) {
  auto event = std::make_unique<SE_DriverEvent>();
  SE_CUDA_CALL(EventCreate, &event->handle,
               (flags & SE_RECORD_TIMED) != 0 ? CU_EVENT_DEFAULT
                                              : CU_EVENT_DISABLE_TIMING);
  const CUresult result = cu.EventRecord(event->handle, queue->stream);
  if (result != CUDA_SUCCESS) {
    cu.EventDestroy(event->handle);
    return Fail("cuEventRecord", result, error);
  }
  *out = event.release();
  return SE_OK;
}

void ReleaseEvent(SE_DriverDevice* device, SE_DriverEvent* handle) {
  const std::unique_ptr<SE_DriverEvent> event(handle);
  if (event->imported) return;
  GiveBack(device->context, cu.EventDestroy, event->handle);
}

SE_Code QueryEvent(SE_DriverDevice* /*device*/, SE_DriverEvent* event,
                   uint32_t* done, SE_Error* error) {
  const CUresult result = cu.EventQuery(event->handle);
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) {
    return Fail("cuEventQuery", result, error);
  }
  *done = result == CUDA_SUCCESS;
  return SE_OK;
}

SE_Code WaitEvent(SE_DriverDevice* /*device*/, SE_DriverQueue* queue,
                  SE_DriverEvent* event, SE_Error* error) {
  SE_CUDA_CALL(StreamWaitEvent, queue->stream, event->handle, 0);
  return SE_OK;
}

SE_Code Elapsed(SE_DriverDevice* /*device*/, SE_DriverEvent* start,
                SE_DriverEvent* stop, uint64_t* nanoseconds, SE_Error* error) {
  float milliseconds = 0;
  SE_CUDA_CALL(EventElapsedTime, &milliseconds, start->handle, stop->handle);
  *nanoseconds = std::llround(std::max(milliseconds, 0.0F) * 1e6);
  return SE_OK;
}

SE_Code ImportQueue(SE_DriverDevice* device, void* native, SE_DriverQueue** out,
                    SE_Error* error) {
  auto* stream = static_cast<CUstream>(native);
  if (stream == CU_STREAM_PER_THREAD) {
    return Fail(SE_INVALID_ARGUMENT,
                "CU_STREAM_PER_THREAD cannot be imported: it means another "
                "stream on each of the runtime's threads",
                error);
  }
  CUcontext context = nullptr;
  SE_CUDA_CALL(StreamGetCtx, stream, &context);
  if (context != device->context) {
    return Fail(SE_INVALID_ARGUMENT,
                "the stream is not of this device's primary context", error);
  }
  *out = std::make_unique<SE_DriverQueue>(SE_DriverQueue{device, stream, true})
             .release();
  return SE_OK;
}

SE_Code ImportEvent(SE_DriverDevice* /*device*/, void* native,
                    SE_DriverEvent** out, SE_Error* /*error*/) {
  *out = std::make_unique<SE_DriverEvent>(
             SE_DriverEvent{static_cast<CUevent>(native), true})
             .release();
  return SE_OK;
}

void* ExportMemory(SE_DriverDevice* /*device*/, SE_DriverMemory* memory) {
  return memory;
}

void* ExportContext(SE_DriverDevice* device) { return device->context; }

void* ExportQueue(SE_DriverDevice* /*device*/, SE_DriverQueue* queue) {
  return queue->stream;
}

void* ExportEvent(SE_DriverDevice* /*device*/, SE_DriverEvent* event) {
  return event->handle;
}

}  // namespace

constinit const SE_DriverQueueFn kQueueGroup = {
    .struct_size = sizeof(SE_DriverQueueFn),
    .create_queue = InContext<CreateQueue>,
    .destroy_queue = DestroyQueue,
    .read = InContext<Read>,
    .write = InContext<Write>,
    .record_event = InContext<RecordEvent>,
    .release_event = ReleaseEvent,
    .query_event = InContext<QueryEvent>,
    .wait_event = InContext<WaitEvent>,
    .elapsed = InContext<Elapsed>,
};

constinit const SE_DriverNativeFn kNativeGroup = {
    .struct_size = sizeof(SE_DriverNativeFn),
    .export_memory = ExportMemory,
    .import_memory = InContext<ImportMemory>,
    .forget_memory = nullptr,
    .export_context = ExportContext,
    .export_queue = ExportQueue,
    .import_queue = InContext<ImportQueue>,
    .export_event = ExportEvent,
    .import_event = Guarded<ImportEvent>,
};

}  // namespace se::cuda
