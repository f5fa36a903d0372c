// A thousand small operations of the runtime, enqueued in one way or another.
#ifndef SE_BENCH_SIDES_BATCH_CASES_H_
#define SE_BENCH_SIDES_BATCH_CASES_H_

#include <array>
#include <vector>

#include "api.h"
#include "side.h"

namespace se::bench {

// Fills, copies, launches and host functions in turn, over 16 buffers of 256 B.
class Batch {
 public:
  Batch() {
    SE_Executor* executor = nullptr;
    SE_Allocator* pool = nullptr;
    SE_Module* module = nullptr;
    const SE_HostKernel table = {"touch", Touch, nullptr, 0, 0};
    Check(api_.Executor_Open(nullptr, &executor));
    Check(api_.Stream_Create(executor, nullptr, &stream_));
    Check(api_.Executor_GetAllocator(executor, SE_MEMORY_DEVICE, &pool));
    Check(api_.Module_Load(executor, SE_FORMAT_HOST_TABLE, &table,
                           sizeof(table), &module));
    Check(api_.Module_GetKernel(module, table.name, &kernel_));
    for (SE_DeviceMemoryBase& buffer : buffers_) {
      Check(api_.Allocator_Allocate(pool, 256, nullptr, &buffer));
    }
    Check(api_.CommandBuffer_Create(executor, nullptr, &commands_));
    Issue(commands_, api_.CommandBuffer_Fill, api_.CommandBuffer_Copy,
          api_.CommandBuffer_Launch, api_.CommandBuffer_HostFunction, nullptr);
    Check(api_.CommandBuffer_Finalize(commands_));
  }

  void Submit() {
    Check(api_.Stream_Submit(stream_, commands_, nullptr, 0, nullptr));
  }
  void EnqueueEach() {
    Issue(stream_, api_.Stream_Fill, api_.Stream_Copy, api_.Stream_Launch,
          api_.Stream_EnqueueHostFunction);
  }
  void Wait() { Check(api_.Stream_Synchronize(stream_, SE_WAIT_FOREVER)); }

 private:
  static SE_Code Touch(const SE_HostKernelCall* call, SE_Error* /*error*/) {
    ++*static_cast<char*>(call->args[0].data);
    return SE_OK;
  }

  void Issue(auto* target, auto fill, auto copy, auto launch, auto call,
             auto... rest) {
    const SE_LaunchDims dims = {1, 0, {1}, {}};
    for (uint32_t i = 0; i < 250; ++i) {
      const SE_DeviceMemoryBase& a = buffers_[2 * i % buffers_.size()];
      const SE_DeviceMemoryBase& b = buffers_[(2 * i + 1) % buffers_.size()];
      const SE_KernelArg args[] = {{SE_ARG_BUFFER, 0, nullptr, 0, b},
                                   {SE_ARG_SCALAR, 0, &i, sizeof(i), {}}};
      Check(fill(target, &a, &i, 4, nullptr, rest...));
      Check(copy(target, &b, &a, nullptr, rest...));
      Check(launch(target, kernel_, &dims, args, 2, nullptr, rest...));
      Check(call(
          target, [](void*, SE_Error*) { return SE_OK; }, nullptr, nullptr,
          rest...));
    }
  }

  const SE_ExecutorApiFn& api_ = Api();
  SE_Stream* stream_ = nullptr;
  SE_Kernel* kernel_ = nullptr;
  SE_CommandBuffer* commands_ = nullptr;
  std::array<SE_DeviceMemoryBase, 16> buffers_{};
};

// Only the calls are timed; each batch has run before the next begins.
template <auto kIssue>
Figures CallersCost() {
  Batch batch;
  std::vector<int64_t> times(501);
  for (int64_t& time : times) {
    time = TimeOnce([&] { (batch.*kIssue)(); });
    batch.Wait();
  }
  return {{"ns", Percentile(times, 50)}};
}

template <auto kIssue>
Figures EndToEnd() {
  Batch batch;
  return {{"ns", TimePerStep(1, [&] {
             (batch.*kIssue)();
             batch.Wait();
           })}};
}

}  // namespace se::bench

#endif  // SE_BENCH_SIDES_BATCH_CASES_H_
