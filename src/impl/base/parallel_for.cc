#include "impl/base/parallel_for.h"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "absl/cleanup/cleanup.h"
#include "impl/base/spin.h"
#include "impl/base/status.h"
#include "impl/base/thread.h"
#include "impl/base/worker_pool.h"

namespace se::impl {
namespace {

// One task serves all helpers: each that takes it posts it again for the next,
// so waking them is not the caller's cost.
class Loop final : private Task {
 public:
  Loop(WorkerPool& pool, uint64_t count, SE_RangeFn body, void* user_data)
      : Task(SE_PRIORITY_HIGH),
        pool_(pool),
        count_(count),
        body_(body),
        user_data_(user_data),
        invitations_(std::min<uint64_t>(pool.cores(), count) - 1) {}

  void RunToEnd() {
    Invite();
    const absl::Cleanup join = [this] { Join(); };
    TakeRanges();
  }

 private:
  void Invite() {
    const std::lock_guard lock(lock_);
    if (invitations_ == 0) return;
    --invitations_;
    ++helpers_;
    pool_.Post(*this);
  }

  // Ranges shrink with what is left, so that the threads finish together.
  void TakeRanges() {
    const uint64_t shares = uint64_t{4} * pool_.cores();
    uint64_t begin = next_.load(std::memory_order_relaxed);
    while (begin < count_) {
      const uint64_t end =
          begin + std::max<uint64_t>((count_ - begin) / shares, 1);
      if (next_.compare_exchange_weak(begin, end, std::memory_order_relaxed)) {
        body_(user_data_, begin, end);
        begin = next_.load(std::memory_order_relaxed);
      }
    }
  }

  void Run(Worker& /*worker*/) override {
    const absl::Cleanup leave = [helpers = &helpers_] {
      // The loop may be gone as soon as the count has fallen.
      if (helpers->fetch_sub(1) == (kCallerParked | 1)) Unpark(helpers);
    };
    Invite();
    TakeRanges();
  }

  void Join() {
    {
      const std::lock_guard lock(lock_);
      invitations_ = 0;
    }
    if (pool_.Cancel(*this)) --helpers_;
    if (SpinUntil([this] { return helpers_ == 0; })) return;
    for (uint32_t left = helpers_ |= kCallerParked; left != kCallerParked;
         left = helpers_) {
      Park(helpers_, left, SE_WAIT_FOREVER);
    }
  }

  static constexpr uint32_t kCallerParked = 1U << 31;

  WorkerPool& pool_;
  const uint64_t count_;
  const SE_RangeFn body_;
  void* const user_data_;
  std::atomic<uint64_t> next_{0};
  std::atomic<uint32_t> helpers_{0};  // posted or running
  SpinLock lock_;
  uint64_t invitations_;
};

}  // namespace

void ParallelFor(uint64_t count, SE_RangeFn body, void* user_data) {
  if (count == 0) return;
  WorkerPool* pool = nullptr;
  IfMemoryAllows([&] {
    WorkerPool& shared = WorkerPool::Shared();
    if (count > 1 && shared.cores() > 1 && shared.Start().ok()) pool = &shared;
  });
  if (pool == nullptr) return body(user_data, 0, count);
  Loop(*pool, count, body, user_data).RunToEnd();
}

}  // namespace se::impl
