// Busy waiting: a lock for short sections, and a bounded spin before parking.
#ifndef SE_IMPL_BASE_SPIN_H_
#define SE_IMPL_BASE_SPIN_H_

#include <sched.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "absl/base/optimization.h"
#include "absl/base/thread_annotations.h"
#include "impl/base/clock.h"

namespace se::impl {

inline constexpr size_t kCacheLine = 64;

inline void CpuRelax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// Fetches the line at `address`, which need not be valid, for this core alone.
inline void PrefetchForWriting(const void* address) {
#if defined(__x86_64__)
  // The builtin would fetch it for reading unless a compiler flag said more.
  asm("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

// Unlocking is a plain store, which makes a lock and unlock half the cost of a
// mutex's. The price is that waiters poll, so never block while holding it.
class ABSL_LOCKABLE SpinLock {
 public:
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() {
    if (ABSL_PREDICT_FALSE(held_.exchange(true, std::memory_order_acquire))) {
      LockContended();
    }
  }
  void unlock() ABSL_UNLOCK_FUNCTION() {
    held_.store(false, std::memory_order_release);
  }

 private:
  void LockContended();

  std::atomic<bool> held_{false};
};

// How a thread waits before it parks.
struct SpinPolicy {
  uint64_t budget_ns;
  // With one core, whoever is awaited can run only if the spinner yields.
  bool one_core;
};

// From the setting SE_SPIN and the cores, as they were when first asked for.
const SpinPolicy& CurrentSpinPolicy();

// Polls `done` for the policy's budget, `limit_ns` at most, and returns whether
// it came true. It soon starts to yield between polls, because the awaited
// thread may be queued on this very core.
template <typename Done>
bool SpinUntil(Done done, uint64_t limit_ns = SE_WAIT_FOREVER) {
  constexpr int kPollsPerYield = 64;
  const SpinPolicy& policy = CurrentSpinPolicy();
  if (policy.budget_ns < limit_ns) limit_ns = policy.budget_ns;
  if (limit_ns == 0) return done();
  const int polls = policy.one_core ? 1 : kPollsPerYield;
  for (uint64_t start = 0;;) {
    for (int i = 0; i < polls; ++i) {
      if (done()) return true;
      CpuRelax();
    }
    const uint64_t now = NowNs();
    if (start == 0) start = now;
    if (now - start >= limit_ns) return done();
    sched_yield();
  }
}

}  // namespace se::impl

#endif  // SE_IMPL_BASE_SPIN_H_
