#include "impl/sync/reaper.h"

#include <algorithm>
#include <memory>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "impl/base/text.h"
#include "impl/base/thread.h"
#include "impl/sync/when_all.h"

namespace se::impl {
namespace {

struct ReaperThread {
  bool is_this;
};

class DelayedJob final : public WhenAll {
 public:
  DelayedJob(absl::Span<const Point> points, std::function<void()> job)
      : points_(points.begin(), points.end()), job_(std::move(job)) {}

 private:
  size_t PointCount() const override { return points_.size(); }
  Point PointAt(size_t index) const override { return points_[index]; }
  void OnAllReached() override {
    Reaper::Get().Post(
        [](void* self) {
          std::unique_ptr<DelayedJob>(static_cast<DelayedJob*>(self))->job_();
        },
        this);
  }

  const absl::InlinedVector<Point, 2> points_;
  const std::function<void()> job_;
};

}  // namespace

absl::Status Reaper::Start() {
  const std::lock_guard lock(start_mutex_);
  if (started_) return absl::OkStatus();
  SE_RETURN_IF_ERROR(StartThread("se-reaper", [this] { Run(); }));
  started_ = true;
  return absl::OkStatus();
}

void Reaper::Post(SE_DestructorFn function, void* data, Client* client) {
  {
    const std::lock_guard lock(lock_);
    posted_.push_back({function, data, client});
    ++posted_count_;
    if (PerThread<ReaperThread>().is_this) last_follow_up_ = posted_count_;
    if (!std::exchange(parked_, false)) return;
  }
  Ring();
}

void Reaper::Drop(Ref<RefCounted> object) {
  if (!object) return;
  Post([](void* held) { static_cast<RefCounted*>(held)->DropRef(); },
       object.Detach());
}

void Reaper::Post(std::function<void()> job) { PostAfter({}, std::move(job)); }

void Reaper::PostAfter(absl::Span<const Point> points,
                       std::function<void()> job) {
  std::make_unique<DelayedJob>(points, std::move(job)).release()->Begin();
}

absl::Status Reaper::Flush(const Deadline& deadline) {
  if (PerThread<ReaperThread>().is_this) return absl::OkStatus();
  // Teardown cascades a few levels deep; the bound keeps other threads' steady
  // releases from holding this up for ever.
  constexpr int kDeepestCascade = 16;
  uint64_t target = 0;
  for (int round = 0; round < kDeepestCascade; ++round) {
    {
      const std::lock_guard lock(lock_);
      const uint64_t next = round == 0 ? posted_count_ : last_follow_up_;
      if (next <= target) break;
      target = next;
    }
    const auto done = [&] { return done_count_ >= target; };
    if (done()) continue;
    Ring();
    while (!SpinUntil(done, deadline.RemainingNs())) {
      if (deadline.Expired()) {
        return WithDetails(
            absl::DeadlineExceededError(absl::StrCat(
                "the work has finished, but destructors or teardown still ran "
                "after ",
                FormatNanoseconds(deadline.timeout_ns()))),
            {.flags = SE_ERROR_WAIT_EXPIRED});
      }
      SleepFor(std::min(deadline.RemainingNs(), 200 * kMicrosecond));
    }
  }
  return absl::OkStatus();
}

void Reaper::Ring() {
  ++bell_;
  Unpark(&bell_);
}

void Reaper::Run() {
  // While jobs keep coming it naps unannounced, so that posting one costs no
  // system call.
  constexpr uint64_t kNapNs = 200 * kMicrosecond;
  PerThread<ReaperThread>().is_this = true;
  try {
    for (;;) {
      const uint32_t bell = bell_;
      RunBatch();  // what an ended thread left
      bool idle = false;
      {
        const std::lock_guard lock(lock_);
        batch_.swap(posted_);
        idle = parked_ = batch_.empty();
      }
      RunBatch();
      Park(bell_, bell, idle ? SE_WAIT_FOREVER : kNapNs);
    }
  } catch (...) {
    // A destructor has ended the thread: another takes over.
    ++done_count_;
    const std::lock_guard lock(start_mutex_);
    started_ = StartThread("se-reaper", [this] { Run(); }).ok();
    throw;
  }
}

void Reaper::RunBatch() {
  while (next_in_batch_ < batch_.size()) {
    const Job job = batch_[next_in_batch_++];
    const auto call = [&job] {
      job.function(job.data);
      return absl::OkStatus();
    };
    (job.client != nullptr ? job.client->Run(call) : CatchAll(call))
        .IgnoreError();
    ++done_count_;
  }
  batch_.clear();
  next_in_batch_ = 0;
}

void ReapedObject::Destroy() {
  Reaper::Get().Post(
      [](void* self) {
        static_cast<ReapedObject*>(self)->RefCounted::Destroy();
      },
      this);
}

void Destructor::Run() {
  if (client_ != nullptr) {
    Reaper::Get().Post(function_, data_, client_);
    return;
  }
  CatchAll([this] {
    function_(data_);
    return absl::OkStatus();
  }).IgnoreError();
}

}  // namespace se::impl
