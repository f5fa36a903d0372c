// Queues, their copies and fills, and events. An SE_DriverEvent is a cl_event.
#ifndef SE_DRIVERS_OPENCL_QUEUE_H_
#define SE_DRIVERS_OPENCL_QUEUE_H_

#include <cstdint>

#include "device.h"

struct SE_DriverQueue {
  se::opencl::Owned<cl_command_queue> native;
  // Only beside an imported queue that does not profile: times its events.
  se::opencl::Owned<cl_command_queue> clock;
};

namespace se::opencl {

void CreateQueue(SE_DriverDevice* device, int32_t priority,
                 SE_DriverQueue** queue);
void ImportQueue(SE_DriverDevice* device, void* native, SE_DriverQueue** queue);

// With a null queue, these four return when the work is done.
void Read(SE_DriverDevice* device, SE_DriverQueue* queue, void* destination,
          SE_DriverMemory* source, uint64_t offset, uint64_t size);
void Write(SE_DriverDevice* device, SE_DriverQueue* queue,
           SE_DriverMemory* destination, uint64_t offset, const void* source,
           uint64_t size);
void Copy(SE_DriverDevice* device, SE_DriverQueue* queue,
          SE_DriverMemory* destination, uint64_t destination_offset,
          SE_DriverMemory* source, uint64_t source_offset, uint64_t size);
void Fill(SE_DriverDevice* device, SE_DriverQueue* queue,
          SE_DriverMemory* destination, uint64_t offset, uint64_t size,
          const void* pattern, uint32_t pattern_size);

void RecordEvent(SE_DriverDevice* device, SE_DriverQueue* queue, uint32_t flags,
                 SE_DriverEvent** event);
void ImportEvent(SE_DriverDevice* device, void* native, SE_DriverEvent** event);
void ReleaseEvent(SE_DriverDevice* device, SE_DriverEvent* event);
void QueryEvent(SE_DriverDevice* device, SE_DriverEvent* event, uint32_t* done);
void WaitEvent(SE_DriverDevice* device, SE_DriverQueue* queue,
               SE_DriverEvent* event);
void Elapsed(SE_DriverDevice* device, SE_DriverEvent* start,
             SE_DriverEvent* stop, uint64_t* nanoseconds);

}  // namespace se::opencl

#endif  // SE_DRIVERS_OPENCL_QUEUE_H_
