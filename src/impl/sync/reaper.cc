#include "impl/sync/reaper.h"

#include <algorithm>
#include <memory>

#include "absl/cleanup/cleanup.h"
#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "impl/base/process.h"
#include "impl/base/text.h"
#include "impl/base/thread.h"

namespace se::impl {
namespace {

struct ReaperThread {
  bool is_this;
};

struct DelayedJob final : DelayedChore {
  void RunAndDelete() {
    job();
    const std::unique_ptr<DelayedJob> self(this);
  }

  absl::InlinedVector<Point, 2> points;
  std::function<void()> job;
};

}  // namespace

absl::Status Reaper::Start() {
  CurrentSpinPolicy();  // may allocate, which must not fail in a chore
  const std::lock_guard lock(start_mutex_);
  if (started_) return absl::OkStatus();
  SE_RETURN_IF_ERROR(StartThread("se-reaper", [this] { Run(); }));
  started_ = true;
  return absl::OkStatus();
}

void Reaper::Post(Chore& chore) {
  {
    const std::lock_guard lock(lock_);
    chore.next = nullptr;
    (first_ == nullptr ? first_ : last_->next) = &chore;
    last_ = &chore;
    ++posted_count_;
    if (PerThread<ReaperThread>().is_this) last_follow_up_ = posted_count_;
    if (!std::exchange(parked_, false)) return;
  }
  Ring();
}

void Reaper::DoOrPost(Chore& chore) {
  if (!IfMemoryAllows([&chore] { chore.function(chore.data); })) Post(chore);
}

void Reaper::PostAfter(absl::Span<const Point> points,
                       std::function<void()> job) {
  auto made = std::make_unique<DelayedJob>();
  made->points.assign(points.begin(), points.end());
  made->job = std::move(job);
  DelayedJob* delayed = made.release();
  delayed->PostAfter(delayed->points,
                     ChoreFor<&DelayedJob::RunAndDelete>(delayed));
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
  // While chores keep coming it naps unannounced, so that posting one costs no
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
        batch_ = std::exchange(first_, nullptr);
        idle = parked_ = batch_ == nullptr;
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
  while (batch_ != nullptr) {
    DoOrPost(*std::exchange(batch_, batch_->next));
    ++done_count_;
  }
}

Destructor::Call* Destructor::NewCall(SE_DestructorFn function, void* data) {
  absl::Cleanup refuse = [&] { IgnoreFailure([&] { function(data); }); };
  auto call = std::make_unique<Call>();
  std::move(refuse).Cancel();
  call->function = function;
  call->data = data;
  return call.release();
}

void Destructor::Call::RunAndDelete() {
  const std::unique_ptr<Call> self(this);
  const auto call = [this] { function(data); };
  client != nullptr ? client->Notify(call) : IgnoreFailure(call);
}

void Destructor::Run() {
  call_->client != nullptr ? Reaper::Get().Post(call_->chore)
                           : call_->RunAndDelete();
}

}  // namespace se::impl
