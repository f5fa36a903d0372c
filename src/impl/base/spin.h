// Busy waiting: a lock for short sections, and a bounded spin before parking.
#ifndef SE_IMPL_BASE_SPIN_H_
#define SE_IMPL_BASE_SPIN_H_

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "absl/base/optimization.h"
#include "absl/base/thread_annotations.h"
#include "impl/base/clock.h"
#include "impl/base/hints.h"
#include "impl/base/process.h"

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
  SE_APART void LockContended();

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

// Learns whether long spins pay. After each one in vain, it forgoes twice as
// many as the last time, up to a bound; one success ends that.
class SpinRecord {
 public:
  bool ShouldSpin() {
    if (to_forgo_ == 0) return true;
    --to_forgo_;
    return false;
  }
  void NoteSuccess() { penalty_ = 0; }
  void NoteFailure() {
    to_forgo_ = penalty_;
    penalty_ = std::clamp(2 * penalty_, 1U, kMostForgone);
  }

 private:
  static constexpr uint32_t kMostForgone = 64;
  uint32_t penalty_ = 0;
  uint32_t to_forgo_ = 0;
};

// Offers this core to another thread, unless that has lately meant losing it to
// a busy one for a whole time slice. Says whether it did.
bool YieldIfCheap(uint64_t now_ns);

// Polls `done`, and returns whether it came true: always for a moment, and then
// for the policy's budget if that has lately paid at this place on this thread.
// It soon starts to yield between polls, because the awaited thread may be
// queued on this very core.
template <typename Done>
bool SpinUntil(Done done, uint64_t limit_ns = SE_WAIT_FOREVER) {
  constexpr int kPollsPerYield = 64;
  const SpinPolicy& policy = CurrentSpinPolicy();
  if (limit_ns == 0 || policy.budget_ns == 0) return done();
  const auto poll = [&] {
    for (int i = policy.one_core ? 1 : kPollsPerYield; i > 0; --i) {
      if (done()) return true;
      CpuRelax();
    }
    return false;
  };
  if (poll()) return true;

  struct RecordOfThisPlace : SpinRecord {};
  SpinRecord& record = PerThread<RecordOfThisPlace>();
  if (!record.ShouldSpin()) return false;
  const uint64_t start = NowNs();
  const uint64_t longest = std::min(limit_ns, policy.budget_ns);
  for (uint64_t now = start; now - start < longest; now = NowNs()) {
    if (!YieldIfCheap(now) && policy.one_core) return false;
    if (poll()) {
      record.NoteSuccess();
      return true;
    }
  }
  if (limit_ns >= policy.budget_ns) record.NoteFailure();
  return false;
}

}  // namespace se::impl

#endif  // SE_IMPL_BASE_SPIN_H_
