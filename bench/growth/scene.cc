#include "growth/scene.h"

#include <CL/cl.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "sides/side.h"

namespace se::bench {

Scene::Scene(const Variant& variant, size_t n) : variant(variant), n(n) {
  if (variant.opencl) {
    cl_event event =
        clCreateUserEvent(static_cast<cl_context>(Make<void*>(
                              api.Executor_GetNativeContext, executor)),
                          nullptr);
    Require(event != nullptr, "cannot create an OpenCL user event");
    Check(api.Stream_WaitEvent(
        gate, Keep(Make<SE_Event*>(api.Event_Import, executor, event, nullptr)),
        nullptr));
    open_ = [event] { clSetUserEventStatus(event, CL_COMPLETE); };
  } else {
    const auto block = [](void* is_open, SE_Error*) {
      static_cast<std::atomic<bool>*>(is_open)->wait(false);
      return SE_OK;
    };
    Check(api.Stream_EnqueueHostFunction(gate, block, &is_open_, nullptr));
    open_ = [this] { is_open_.notify_all(); };
  }
}

std::vector<size_t> Scene::InOrder(size_t count) const {
  std::vector<size_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  if (variant.order == Order::kBackwards) std::ranges::reverse(indices);
  if (variant.order == Order::kShuffled) {
    std::ranges::shuffle(indices, std::mt19937_64(count));
  }
  return indices;
}

SE_Executor* Scene::OpenExecutor(const void* client) {
  auto memory = Sized<SE_AllocatorOptions>();
  memory.strategy = variant.strategy;
  auto options = Sized<SE_ExecutorOptions>();
  options.device = variant.opencl ? "opencl:0" : "host:0";
  options.client = client;
  options.device_allocator = &memory;
  options.trace_path = variant.timeline ? "/dev/null" : "";
  options.checks = variant.checks ? SE_CHECK_GUARDS | SE_CHECK_POISON |
                                        SE_CHECK_LEAKS | SE_CHECK_RACES
                                  : SE_CHECK_NONE;
  options.user_data = this;
  options.on_report = [](void* self, const SE_Report*) {
    ++static_cast<Scene*>(self)->findings;
  };
  return Make<SE_Executor*>(api.Executor_Open, &options);
}

SE_Allocator* Scene::NewAllocator() const {
  auto options = Sized<SE_AllocatorOptions>();
  options.strategy = variant.strategy;
  return Make<SE_Allocator*>(api.Allocator_Create, executor, &options);
}

SE_Stream* Scene::NewStream() const {
  return Make<SE_Stream*>(api.Stream_Create, executor, nullptr);
}

SE_Stream* Scene::StreamAfter(SE_Stream* other) const {
  SE_Stream* stream = NewStream();
  Wait(stream, other);
  return stream;
}

SE_Event* Scene::EventOn(SE_Stream* stream) const {
  auto* event = Make<SE_Event*>(api.Event_Create, executor);
  Check(api.Stream_RecordEvent(stream, event));
  return event;
}

Memory Scene::Allocate(uint64_t size, const char* label,
                       SE_Allocator* from) const {
  auto options = Sized<SE_AllocateOptions>();
  options.label = label;
  return Make<Memory>(api.Allocator_Allocate,
                      from != nullptr ? from : allocator, size, &options);
}

void Scene::Wait(SE_Stream* stream, SE_Stream* other) const {
  Check(api.Stream_WaitStream(stream, other, nullptr));
}

void Scene::Write(SE_Stream* stream, const Memory& memory) const {
  const uint8_t pattern = 1;
  Check(api.Stream_Fill(stream, &memory, &pattern, 1, nullptr));
}

void Scene::Read(SE_Stream* stream, const Memory& memory) const {
  const SE_BufferUse use = {memory, SE_ACCESS_READ, 0};
  auto options = Sized<SE_OpOptions>();
  options.uses = &use;
  options.use_count = 1;
  Check(api.Stream_EnqueueHostFunction(stream, Nothing, nullptr, &options));
}

void Scene::Synchronize(SE_Stream* stream) const {
  Check(api.Stream_Synchronize(stream, SE_WAIT_FOREVER));
}

void Scene::SynchronizeAll() const {
  Check(api.Executor_SynchronizeAll(executor, SE_WAIT_FOREVER));
}

void Scene::Unblock() {
  if (!is_open_.exchange(true)) open_();
}

void Scene::Finish() {
  for (const size_t index : InOrder(kept_.size())) Release(kept_[index]);
  Unblock();
  // Only a case that aborts its streams has a failure here.
  SE_Status* status = api.Executor_SynchronizeAll(executor, SE_WAIT_FOREVER);
  if (api.Status_Code(status) != SE_ABORTED) Check(status);
  Check(api.Executor_FlushTrace(executor));
}

}  // namespace se::bench
