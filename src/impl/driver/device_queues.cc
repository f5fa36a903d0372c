// The part of Device for native queues, events and graphs.
#include "impl/driver/device.h"
#include "impl/driver/device_calls.h"
#include "impl/driver/tables.h"

namespace se::impl {

absl::StatusOr<SE_DriverQueue*> Device::CreateQueue(int32_t priority) {
  return Make<SE_DriverQueue>("create_queue", groups_.queues.create_queue,
                              priority);
}

void Device::DestroyQueue(SE_DriverQueue* queue) {
  GiveBack("destroy_queue", groups_.queues.destroy_queue, queue);
}

absl::StatusOr<SE_DriverEvent*> Device::RecordEvent(SE_DriverQueue* queue,
                                                    uint32_t flags) {
  return Make<SE_DriverEvent>("record_event", groups_.queues.record_event,
                              queue, flags);
}

void Device::ReleaseEvent(SE_DriverEvent* event) {
  GiveBack("release_event", groups_.queues.release_event, event);
}

absl::StatusOr<bool> Device::QueryEvent(SE_DriverEvent* event) {
  uint32_t done = 0;
  SE_RETURN_IF_ERROR(
      Call("query_event", groups_.queues.query_event, event, &done));
  return done != 0;
}

absl::Status Device::WaitEvent(SE_DriverQueue* queue, SE_DriverEvent* event) {
  return Call("wait_event", groups_.queues.wait_event, queue, event);
}

absl::StatusOr<uint64_t> Device::Elapsed(SE_DriverEvent* start,
                                         SE_DriverEvent* stop) {
  uint64_t nanoseconds = 0;
  SE_RETURN_IF_ERROR(
      Call("elapsed", groups_.queues.elapsed, start, stop, &nanoseconds));
  return nanoseconds;
}

absl::StatusOr<SE_DriverGraph*> Device::CreateGraph() {
  return Make<SE_DriverGraph>("create_graph", groups_.graphs.create_graph);
}

void Device::DestroyGraph(SE_DriverGraph* graph) {
  GiveBack("destroy_graph", groups_.graphs.destroy_graph, graph);
}

absl::Status Device::AddNode(SE_DriverGraph* graph, const SE_DriverNode& node) {
  return Call("add_node", groups_.graphs.add_node, graph, &node);
}

absl::Status Device::FinalizeGraph(SE_DriverGraph* graph) {
  return Call("finalize", groups_.graphs.finalize, graph);
}

absl::Status Device::UpdateNode(SE_DriverGraph* graph, uint32_t index,
                                const SE_DriverNode& node) {
  return Call("update_node", groups_.graphs.update_node, graph, index, &node);
}

absl::Status Device::LaunchGraph(SE_DriverQueue* queue, SE_DriverGraph* graph) {
  return Call("graph launch", groups_.graphs.launch, queue, graph);
}

}  // namespace se::impl
