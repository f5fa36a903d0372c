#include "impl/stream/stream_context.h"

#include <utility>

#include "impl/sync/wait.h"

namespace se::impl {

StreamContext::StreamContext(Ref<Device> device, WorkerPool& pool,
                             Client& client, Ref<Observer> observer,
                             Ref<Allocator> allocator)
    : Task(SE_PRIORITY_HIGH),
      device_(std::move(device)),
      pool_(pool),
      client_(client),
      observer_(std::move(observer)),
      allocator_(std::move(allocator)) {
  // Not on the driver's pool, whose workers may all be stuck in the device.
  // Only a context with streams needs telling, and it has started the shared
  // pool.
  device_->AddLossListener(this, [this] {
    if (has_had_streams_ && TryAddRef()) WorkerPool::Shared().Post(*this);
  });
}

StreamContext::~StreamContext() { device_->RemoveLossListener(this); }

void StreamContext::Destroy() {
  allocator_ = nullptr;  // so that leaks are listed before the release returns
  ReapedObject::Destroy();
}

void StreamContext::List(Queue& queue) {
  has_had_streams_ = true;
  const std::lock_guard lock(mutex_);
  Listing& listing = queues_[queue.identity().id];
  listing.queue = Ref<Queue>::Share(&queue);
  ++listing.streams;
}

void StreamContext::Unlist(Queue& queue) {
  const uint64_t id = queue.identity().id;
  {
    const std::lock_guard lock(mutex_);
    --queues_[id].streams;
  }
  StrikeOffIfUnused(id);
}

void StreamContext::StrikeOffIfUnused(uint64_t id) {
  std::unique_lock lock(mutex_);
  const auto found = queues_.find(id);
  if (found == queues_.end()) return;
  Listing& listing = found->second;
  if (listing.streams > 0 || listing.visitors > 0) return;
  const Point end = listing.queue->timeline().tail();
  if (end.Reached()) {
    queues_.erase(found);
    return;
  }
  if (std::exchange(listing.retry_at, end.sequence) == end.sequence) return;
  lock.unlock();
  Reaper::Get().PostAfter({end}, [self = Ref<StreamContext>::Share(this), id] {
    self->StrikeOffIfUnused(id);
  });
}

template <typename Visit>
void StreamContext::ForEachQueue(Visit visit) {
  std::vector<std::pair<Ref<Queue>, bool>> queues;
  {
    const std::lock_guard lock(mutex_);
    queues.reserve(queues_.size());
    for (auto& [id, listing] : queues_) {
      queues.emplace_back(listing.queue, listing.streams > 0);
      ++listing.visitors;
    }
  }
  for (const auto& [queue, held] : queues) {
    visit(*queue, held || !queue->timeline().tail().Reached());
    const uint64_t id = queue->identity().id;
    std::unique_lock lock(mutex_);
    --queues_[id].visitors;
    lock.unlock();
    StrikeOffIfUnused(id);
  }
}

absl::Status StreamContext::SynchronizeAll(const Deadline& deadline) {
  std::vector<std::pair<HeldPoint, bool>> ends;
  ForEachQueue([&ends](Queue& queue, bool in_use) {
    ends.emplace_back(HeldPoint(queue.EndOfWork()), in_use);
  });
  for (const auto& [end, in_use] : ends) {
    if (in_use) SE_RETURN_IF_ERROR(CheckNotOwnTimeline(*end.point().timeline));
  }
  absl::Status outcome;
  for (const auto& [end, in_use] : ends) {
    SE_RETURN_IF_ERROR(WaitUntilReached(end.point(), deadline));
    const absl::Status status = Synchronize(end.point(), deadline);
    if (in_use) outcome.Update(status);
    // The flush must see what they post.
    end.point().timeline->AwaitWaitersFired();
  }
  SE_RETURN_IF_ERROR(Reaper::Get().Flush(deadline));
  outcome.Update(device_->LossStatus());
  return outcome;
}

void StreamContext::Run(Worker& /*worker*/) {
  const auto self = Ref<StreamContext>::Adopt(this);
  ForEachQueue([](Queue& queue, bool in_use) {
    if (in_use) queue.FailAsLost();
  });
}

}  // namespace se::impl
