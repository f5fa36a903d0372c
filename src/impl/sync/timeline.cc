#include "impl/sync/timeline.h"

#include <mutex>
#include <utility>

#include "impl/base/process.h"
#include "impl/base/status.h"

namespace se::impl {

struct Timeline::Spares {
  SpinLock lock;
  Timeline* first = nullptr;
};

bool Point::Poll() const {
  if (Reached()) return true;
  if (timeline->polled()) {
    if (const auto source = timeline->BusySource()) source->Poll(sequence);
  }
  return Reached();
}

Ref<Timeline> Timeline::Create(Source* source, bool polled) {
  Ref<Timeline> timeline;
  {
    auto& spares = PerProcess<Spares>();
    const std::lock_guard lock(spares.lock);
    timeline = Ref<Timeline>::Share(spares.first);
    if (timeline) spares.first = timeline->next_spare_;
  }
  if (!timeline) timeline = MakeRef<Timeline>();
  const std::lock_guard lock(timeline->lock_);
  timeline->source_ = source;
  timeline->polled_ = polled;
  return timeline;
}

void Timeline::Destroy() {
  set_observer(nullptr);
  {
    const std::lock_guard lock(lock_);
    status_ = absl::OkStatus();
    failed_ = interrupted_ = false;
    failed_at_ = kNever;
    // So that the next user's origin is not mistaken for this one's end.
    completed_ = ++submitted_;
  }
  auto& spares = PerProcess<Spares>();
  const std::lock_guard lock(spares.lock);
  next_spare_ = std::exchange(spares.first, this);
}

Ref<Timeline::Source> Timeline::source() {
  const std::lock_guard lock(lock_);
  return Ref<Source>::TryShare(source_);
}

Ref<Timeline::Source> Timeline::BusySource() {
  const std::lock_guard lock(lock_);
  const uint64_t end = submitted();
  return Ref<Source>::TryShare(completed() < end ? source_ : nullptr);
}

void Timeline::DetachSource() {
  const std::lock_guard lock(lock_);
  source_ = nullptr;
}

SE_FLATTEN bool Timeline::AddWaiter(uint64_t sequence, Waiter& waiter,
                                    bool gives_up) {
  Ref<Source> to_watch;
  {
    const std::lock_guard lock(lock_);
    if (gives_up && interrupted_) return false;
    // New waiters mostly belong at the end.
    Waiter* previous = last_waiter_;
    while (previous != nullptr && previous->sequence_ > sequence) {
      previous = previous->previous_;
    }
    Waiter*& link = previous == nullptr ? first_waiter_ : previous->next_;
    waiter.sequence_ = sequence;
    waiter.listed_ = true;
    waiter.gives_up_ = gives_up;
    waiter.previous_ = previous;
    waiter.next_ = std::exchange(link, &waiter);
    (waiter.next_ == nullptr ? last_waiter_ : waiter.next_->previous_) =
        &waiter;

    wake_at_.store(first_waiter_->sequence_);
    if (completed_.load() >= sequence) {
      Unlist(waiter);
      return false;
    }
    if (polled()) to_watch = Ref<Source>::TryShare(source_);
  }
  if (to_watch) to_watch->Watch(sequence);
  return true;
}

bool Timeline::RemoveWaiter(Waiter& waiter) {
  const std::lock_guard lock(lock_);
  if (!waiter.listed_) return false;
  Unlist(waiter);
  return true;
}

void Timeline::Unlist(Waiter& waiter) {
  (waiter.previous_ == nullptr ? first_waiter_ : waiter.previous_->next_) =
      waiter.next_;
  (waiter.next_ == nullptr ? last_waiter_ : waiter.next_->previous_) =
      waiter.previous_;
  waiter.listed_ = false;
  // This only rises, and a stale, lower value costs no more than a look.
  wake_at_.store(first_waiter_ == nullptr ? kNever : first_waiter_->sequence_,
                 std::memory_order_relaxed);
}

SE_FLATTEN void Timeline::FireWaiters() {
  while (completed() >= wake_at_.load()) {
    std::unique_lock lock(lock_);
    Waiter* waiter = first_waiter_;
    if (waiter == nullptr || waiter->sequence_ > completed()) return;
    Unlist(*waiter);
    firing_.fetch_add(1, std::memory_order_relaxed);
    lock.unlock();
    waiter->OnReached();
    firing_.fetch_sub(1, std::memory_order_release);
  }
}

void Timeline::AwaitWaitersFired() {
  FireWaiters();
  { const std::lock_guard lock(lock_); }  // an unlisted waiter is now counted
  while (firing_.load(std::memory_order_acquire) != 0) sched_yield();
}

absl::Status Timeline::status() const {
  const std::lock_guard lock(lock_);
  return status_;
}

uint64_t Timeline::failed_ns() const {
  const std::lock_guard lock(lock_);
  return failed_ns_;
}

bool Timeline::Fail(absl::Status status) {
  const std::lock_guard lock(lock_);
  if (failed_) return false;
  status_ = std::move(status);
  failed_ns_ = NowNs();
  failed_ = true;
  return true;
}

void Timeline::MarkFailedAt(uint64_t sequence) {
  // A device may report a fault that lies before one already known.
  uint64_t known = failed_at_;
  while (sequence < known &&
         !failed_at_.compare_exchange_weak(known, sequence)) {
  }
}

void Timeline::Interrupt() {
  Waiter* leaving = nullptr;
  {
    const std::lock_guard lock(lock_);
    interrupted_ = true;
    for (Waiter* next = first_waiter_; next != nullptr;) {
      Waiter& waiter = *std::exchange(next, next->next_);
      if (waiter.gives_up_) {
        Unlist(waiter);
        waiter.next_ = std::exchange(leaving, &waiter);
      } else {
        waiter.OnInterrupt();
      }
    }
  }
  while (leaving != nullptr)
    std::exchange(leaving, leaving->next_)->OnReached();
}

Point Timeline::BlockerOf(uint64_t sequence) {
  {
    const std::lock_guard lock(lock_);
    if (!blocked_on_.Reached()) return blocked_on_;
  }
  const Ref<Source> queue = BusySource();
  const Point awaited = queue ? queue->Awaited(sequence) : Point{};
  return awaited.Reached() ? Point{} : awaited;
}

void Timeline::set_blocked_on(Point point) {
  const std::lock_guard lock(lock_);
  blocked_on_ = point;
}

void Timeline::set_observer(Ref<SyncObserver> observer) {
  const std::lock_guard lock(lock_);
  std::swap(observer_, observer);
  observed_ = static_cast<bool>(observer_);
}

void Timeline::TellObserver(uint64_t sequence) {
  std::unique_lock lock(lock_);
  const Ref<SyncObserver> observer = observer_;
  lock.unlock();
  if (observer) IgnoreFailure([&] { observer->OnHostSync({this, sequence}); });
}

}  // namespace se::impl
