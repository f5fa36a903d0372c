#include "impl/queue/poller.h"

#include <algorithm>
#include <map>
#include <utility>

#include "impl/base/process.h"
#include "impl/base/status.h"
#include "impl/base/thread.h"

namespace se::impl {
namespace {

constexpr uint64_t kShortestNap = 10 * kMicrosecond;
constexpr uint64_t kLongestNap = kMillisecond;

struct Pollers {
  std::mutex mutex;
  std::map<WorkerPool*, Poller> by_pool;
};

}  // namespace

absl::StatusOr<Poller*> Poller::For(WorkerPool& pool) {
  auto& pollers = PerProcess<Pollers>();
  const std::lock_guard lock(pollers.mutex);
  Poller* poller = &pollers.by_pool[&pool];
  if (!poller->started_) {
    SE_RETURN_IF_ERROR(StartThread("se-poller", [poller] { poller->Run(); }));
    poller->started_ = true;
  }
  return poller;
}

void Poller::Watch(Errand& errand, uint64_t sequence, Pace pace) {
  {
    const std::lock_guard lock(mutex_);
    if (errand.until_ == 0) {
      errand.AddRef();
      errand.next_ = std::exchange(added_, &errand);
    }
    errand.until_ = std::max(errand.until_, sequence);
    if (pace == Pace::kUrgent) {
      errand.urgent_until_ = std::max(errand.urgent_until_, sequence);
      has_news_ = true;
    }
    if (!std::exchange(pace == Pace::kUrgent ? parked_ : idle_, false)) return;
  }
  ++bell_;
  Unpark(&bell_);
}

bool Poller::Visit(Errand& errand, bool& news) {
  std::unique_lock lock(mutex_);
  const Point point{&errand.timeline_, errand.until_};
  const uint64_t urgent_until = errand.urgent_until_;
  lock.unlock();
  const uint64_t before = point.timeline->completed();
  const bool reached = point.Poll();
  news =
      news || (before < urgent_until && point.timeline->completed() != before);
  lock.lock();
  if (!reached || errand.until_ != point.sequence) return false;
  errand.until_ = 0;
  return true;
}

void Poller::Run() {
  Errand* watched = nullptr;
  for (uint64_t nap = kShortestNap;;) {
    const uint32_t bell = bell_;
    bool news = false;
    {
      const std::lock_guard lock(mutex_);
      news = std::exchange(has_news_, false);
      while (Errand* errand = added_) {
        added_ = std::exchange(errand->next_, std::exchange(watched, errand));
      }
      idle_ = watched == nullptr;
      if (idle_) nap = kLongestNap;
      // Only a long nap is worth the system call that would cut it short.
      parked_ = nap > 10 * kShortestNap;
    }
    if (watched == nullptr) {
      Park(bell_, bell, SE_WAIT_FOREVER);
      continue;
    }
    for (Errand** link = &watched; *link != nullptr;) {
      Errand* errand = *link;
      Errand* next = errand->next_;  // Watch may relink one that is over
      if (Visit(*errand, news)) {
        *link = next;
        errand->DropRef();
      } else {
        link = &errand->next_;
      }
    }
    nap = news ? kShortestNap : std::min(nap + nap / 4, kLongestNap);
    Park(bell_, bell, nap);
  }
}

}  // namespace se::impl
