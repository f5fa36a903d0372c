#include "impl/sync/wait.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "impl/base/status.h"
#include "impl/base/text.h"
#include "impl/base/thread.h"

namespace se::impl {
namespace {

// A parked thread. It stays on the timeline's list until it is destroyed.
class Sleeper final : public Waiter {
 public:
  explicit Sleeper(Point point)
      : timeline_(*point.timeline),
        added_(timeline_.AddWaiter(point.sequence, *this)) {}
  ~Sleeper() {
    if (!added_ || timeline_.RemoveWaiter(*this)) return;
    for (uint32_t state = state_; state != kReached; state = state_) {
      Park(state_, state, SE_WAIT_FOREVER);
    }
  }

  void Sleep(uint64_t timeout_ns) {
    if (added_ && !timeline_.interrupted()) Park(state_, kWaiting, timeout_ns);
  }

 private:
  enum : uint32_t { kWaiting, kInterrupted, kReached };

  void OnReached() override { Wake(kReached); }
  void OnInterrupt() override { Wake(kInterrupted); }
  void Wake(uint32_t state) {
    std::atomic<uint32_t>* word = &state_;
    *word = state;
    Unpark(word);
  }

  Timeline& timeline_;
  std::atomic<uint32_t> state_{kWaiting};
  const bool added_;
};

absl::Status OwnWorkError() {
  return absl::FailedPreconditionError(
      "a host function or callback cannot wait for its own stream, or for work "
      "that waits for it; enqueue the rest as a later operation instead");
}

// Follows the chain of waits from `point` to see if it ends at the caller.
bool DependsOn(Point point, const OwnWork& own) {
  constexpr int kLongestChain = 100'000;  // ends a cycle among others
  for (int i = 0; i < kLongestChain && !point.Reached(); ++i) {
    if (point.timeline == own.point.timeline) {
      return point.sequence >= own.point.sequence;
    }
    point = point.timeline->BlockerOf(point.sequence);
  }
  return false;
}

// The part of a wait that follows the spin. `sleep` takes the longest time for
// which it may sleep.
template <typename Sleep>
absl::Status SleepUntilReached(Point point, const Deadline& deadline,
                               Sleep sleep) {
  // The chain may form only after this wait has begun.
  constexpr uint64_t kChainCheckNs = 10 * kMillisecond;
  const OwnWork& own = CurrentOwnWork();
  if (own.holds_stream) own.point.timeline->set_blocked_on(point);
  const absl::Cleanup unblock = [&own] {
    if (own.holds_stream) own.point.timeline->set_blocked_on({});
  };
  while (!point.Poll()) {
    if (point.timeline->interrupted()) {
      SE_RETURN_IF_ERROR(point.timeline->Tell(point.timeline->status()));
    }
    if (own.holds_stream && DependsOn(point, own)) {
      return OwnWorkError();
    }
    const uint64_t left = deadline.RemainingNs();
    if (left == 0) return WaitExpired(point, deadline);
    sleep(own.holds_stream ? std::min(left, kChainCheckNs) : left);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status WaitUntilReached(Point point, const Deadline& deadline) {
  if (point.timeline == nullptr) return absl::OkStatus();
  point.timeline->set_awaited(point.sequence);
  if (!point.timeline->polled()) {
    if (SpinUntil([point] { return point.Reached(); }, deadline.timeout_ns())) {
      return absl::OkStatus();
    }
    Sleeper sleeper(point);
    return SleepUntilReached(point, deadline,
                             [&](uint64_t limit) { sleeper.Sleep(limit); });
  }
  if (SpinUntil([point] { return point.Poll(); }, deadline.timeout_ns())) {
    return absl::OkStatus();
  }
  // Naps in proportion to the wait so far bound the lateness to about 2%.
  return SleepUntilReached(point, deadline, [start = NowNs()](uint64_t limit) {
    SleepFor(std::min({limit, (NowNs() - start) / 64 + 1, kMillisecond}));
  });
}

absl::Status Synchronize(Point point, const Deadline& deadline) {
  if (point.timeline == nullptr) return absl::OkStatus();
  SE_RETURN_IF_ERROR(WaitUntilReached(point, deadline));
  point.timeline->NoteHostSync(point.sequence);
  return point.timeline->Tell(point.timeline->StatusAt(point.sequence));
}

absl::StatusOr<bool> Query(Point point) {
  if (point.timeline == nullptr) return true;
  if (!point.Poll()) {
    if (point.timeline->interrupted()) {
      return point.timeline->Tell(point.timeline->status());
    }
    return false;
  }
  point.timeline->NoteHostSync(point.sequence);
  SE_RETURN_IF_ERROR(
      point.timeline->Tell(point.timeline->StatusAt(point.sequence)));
  return true;
}

std::string DescribeUnfinished(Point point) {
  constexpr int kLinksShown = 8;
  std::string text;
  for (int i = 0; i < kLinksShown && !point.Reached(); ++i) {
    const auto source = point.timeline->BusySource();
    const std::string oldest = source ? source->DescribeOldest() : "";
    if (oldest.empty()) break;
    absl::StrAppend(&text, i == 0 ? "" : ", which waits for ", oldest);
    point = point.timeline->blocked_on();
  }
  return text;
}

absl::Status WaitExpired(Point point, const Deadline& deadline) {
  const std::string unfinished = DescribeUnfinished(point);
  return WithDetails(
      absl::DeadlineExceededError(absl::StrCat(
          "not ready after ", FormatNanoseconds(deadline.timeout_ns()),
          unfinished.empty() ? "" : "; the oldest unfinished work is ",
          unfinished)),
      {.flags = SE_ERROR_WAIT_EXPIRED});
}

absl::Status CheckNotOwnTimeline(const Timeline& timeline, uint64_t origin) {
  const OwnWork& own = CurrentOwnWork();
  const bool is_own = own.point.timeline == &timeline &&
                      (own.holds_stream || own.point.sequence > origin + 1);
  return is_own ? OwnWorkError() : absl::OkStatus();
}

}  // namespace se::impl
