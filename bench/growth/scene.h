// An executor with a blocked stream, and short ways to make things on it.
#ifndef SE_BENCH_GROWTH_SCENE_H_
#define SE_BENCH_GROWTH_SCENE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "api.h"

namespace se::bench {

enum class Order : uint8_t { kForwards, kBackwards, kShuffled };

struct Variant {
  bool opencl = false;
  uint32_t strategy = SE_STRATEGY_POOL;
  Order order = Order::kForwards;
  bool checks = false;
  bool timeline = false;
};

template <typename T>
T Sized() {
  T value{};
  value.struct_size = sizeof(T);
  return value;
}

// Calls an entry whose last argument is its output.
template <typename T, typename Entry, typename... Args>
T Make(Entry entry, Args... args) {
  T output{};
  Check(entry(args..., &output));
  return output;
}

using Memory = SE_DeviceMemoryBase;

inline Memory Word(const Memory& memory, uint64_t index) {
  return {memory.opaque, memory.offset + (4 * index), 4};
}

inline SE_Code Nothing(void* /*user_data*/, SE_Error* /*error*/) {
  return SE_OK;
}

class Scene {
 public:
  Scene(const Variant& variant, size_t n);

  // 0 to n - 1, in the variant's order.
  std::vector<size_t> Indices() const { return InOrder(n); }

  // What is kept is released by Finish, in the variant's order.
  template <typename T>
  T* Keep(T* handle) {
    kept_.push_back(handle);
    return handle;
  }
  Memory Keep(const Memory& memory) {
    Keep(memory.opaque);
    return memory;
  }

  // These keep nothing.
  SE_Executor* OpenExecutor(const void* client = nullptr);
  SE_Allocator* NewAllocator() const;
  SE_Stream* NewStream() const;
  SE_Stream* StreamAfter(SE_Stream* other) const;
  SE_Event* EventOn(SE_Stream* stream) const;
  Memory Allocate(uint64_t size, const char* label = nullptr,
                  SE_Allocator* from = nullptr) const;

  void Wait(SE_Stream* stream, SE_Stream* other) const;
  void Write(SE_Stream* stream, const Memory& memory) const;
  void Read(SE_Stream* stream, const Memory& memory) const;
  void Release(void* handle) const { Check(api.Handle_Release(handle)); }
  void Synchronize(SE_Stream* stream) const;
  void SynchronizeAll() const;

  // Lets the work behind `gate` run.
  void Unblock();
  // Releases what is kept, then unblocks, and waits until all of it is gone.
  void Finish();

  const SE_ExecutorApiFn& api = Api();
  const Variant variant;
  const size_t n;
  std::atomic<uint64_t> findings{0};
  SE_Executor* const executor = OpenExecutor();
  SE_Allocator* const allocator = Make<SE_Allocator*>(
      api.Executor_GetAllocator, executor, SE_MEMORY_DEVICE);
  // Blocked by a host function or, on OpenCL, in the native queue.
  SE_Stream* const gate = NewStream();

 private:
  std::vector<size_t> InOrder(size_t count) const;

  std::vector<void*> kept_;
  std::atomic<bool> is_open_{false};
  std::function<void()> open_;
};

}  // namespace se::bench

#endif  // SE_BENCH_GROWTH_SCENE_H_
