// The one place for mutable state that belongs to the whole process.
#ifndef SE_IMPL_BASE_PROCESS_H_
#define SE_IMPL_BASE_PROCESS_H_

#include <atomic>
#include <cstdint>
#include <memory>

#include "absl/base/attributes.h"
#include "absl/base/optimization.h"

namespace se::impl {

namespace process_internal {

void ClearInChildOfFork(std::atomic<void*>& instance);

template <typename T>
ABSL_ATTRIBUTE_NOINLINE void* Create(std::atomic<void*>& instance) {
  auto fresh = std::make_unique<T>();
  ClearInChildOfFork(instance);
  void* winner = nullptr;
  return instance.compare_exchange_strong(winner, fresh.get()) ? fresh.release()
                                                               : winner;
}

}  // namespace process_internal

// The process's T, made at first use and never destroyed, so that threads may
// outlive main. The child of a fork abandons it, locks and all, and makes its
// own. Racing threads may each construct one, of which one is kept: the
// constructor must have no effect outside the object.
template <typename T>
T& PerProcess() {
  static constinit std::atomic<void*> instance{nullptr};
  void* object = instance.load(std::memory_order_acquire);
  if (ABSL_PREDICT_FALSE(object == nullptr)) {
    object = process_internal::Create<T>(instance);
  }
  return *static_cast<T*>(object);
}

// The T that the child of a fork inherits. Another thread may be anywhere in it
// at the fork, so it must consist of atomics and immutable data.
template <typename T>
T& AcrossForks() {
  static constinit T instance{};
  return instance;
}

// The calling thread's T. It must be trivially destructible.
template <typename T>
T& PerThread() {
  static constinit thread_local T instance{};
  return instance;
}

// How many forks lie between the runtime's first use and this process.
uint32_t ForkEpoch();

// As PerThread, for the part that a thread plays in the runtime. In the child
// of a fork it plays none, and finds a new T.
template <typename T>
T& UntilFork() {
  struct Dated {
    T value;
    uint32_t epoch;
  };
  auto& dated = PerThread<Dated>();
  if (ABSL_PREDICT_FALSE(dated.epoch != ForkEpoch())) dated = {{}, ForkEpoch()};
  return dated.value;
}

// A number below 1024 that no other copy of the library in this process has.
uint32_t RuntimeTag();

}  // namespace se::impl

#endif  // SE_IMPL_BASE_PROCESS_H_
