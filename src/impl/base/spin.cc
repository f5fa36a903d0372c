#include "impl/base/spin.h"

#include "impl/base/cores.h"
#include "impl/base/process.h"
#include "impl/base/settings.h"
#include "impl/base/thread.h"

namespace se::impl {

void SpinLock::LockContended() {
  constexpr int kRelaxes = 100;
  constexpr int kYields = 100;
  // Sleeping in the end lets a holder of lower priority finish.
  for (int tries = 0; held_.load(std::memory_order_relaxed) ||
                      held_.exchange(true, std::memory_order_acquire);) {
    if (tries < kRelaxes) {
      CpuRelax();
      ++tries;
    } else if (tries < kRelaxes + kYields) {
      sched_yield();
      ++tries;
    } else {
      SleepFor(50 * kMicrosecond);
    }
  }
}

bool YieldIfCheap(uint64_t now_ns) {
  constexpr uint64_t kTimeSliceNs = 500 * kMicrosecond;
  // So that dear yields take about a hundredth of the thread's time.
  constexpr uint64_t kRestPerLoss = 100;
  struct Rest {
    uint64_t until_ns;
  };
  uint64_t& until_ns = PerThread<Rest>().until_ns;
  if (now_ns < until_ns) return false;
  sched_yield();
  if (const uint64_t lost = NowNs() - now_ns; lost > kTimeSliceNs) {
    until_ns = now_ns + std::min(lost * kRestPerLoss, kSecond);
  }
  return true;
}

const SpinPolicy& CurrentSpinPolicy() {
  struct Policy : SpinPolicy {
    Policy() : SpinPolicy{SpinBudgetNs(), CountCores() == 1} {}
  };
  return PerProcess<Policy>();
}

}  // namespace se::impl
