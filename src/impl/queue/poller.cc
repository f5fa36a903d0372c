#include "impl/queue/poller.h"

#include <algorithm>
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

void Poller::Watch(Point point) {
  {
    const std::lock_guard lock(mutex_);
    uint64_t& sequence = added_[point.timeline];
    sequence = std::max(sequence, point.sequence);
    if (!std::exchange(parked_, false)) return;
  }
  ++bell_;
  Unpark(&bell_);
}

void Poller::Run() {
  Points watched;
  for (uint64_t nap = kShortestNap;;) {
    const uint32_t bell = bell_;
    bool news = false;
    {
      const std::lock_guard lock(mutex_);
      news = !added_.empty();
      watched.merge(added_);
      for (const auto& [timeline, sequence] : added_) {
        watched[timeline] = std::max(watched[timeline], sequence);
      }
      added_.clear();
      // Only a long nap is worth the system call that would cut it short.
      parked_ = watched.empty() || nap > 10 * kShortestNap;
    }
    if (watched.empty()) {
      Park(bell_, bell, SE_WAIT_FOREVER);
      continue;
    }
    std::erase_if(watched, [&news](const auto& entry) {
      const Point point{entry.first, entry.second};
      const uint64_t before = point.timeline->completed();
      const bool reached = point.Poll();
      news = news || point.timeline->completed() != before;
      return reached;
    });
    nap = news ? kShortestNap : std::min(nap + nap / 4, kLongestNap);
    Park(bell_, bell, nap);
  }
}

}  // namespace se::impl
