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
  // Only a context with streams needs telling, and it has started the pool.
  device_->AddLossListener(this, [this] {
    if (has_had_streams_ && TryAddRef()) pool_.Post(*this);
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
  if (found == queues_.end() || found->second.streams > 0) return;
  const Point end = found->second.queue->timeline().tail();
  if (end.Reached()) {
    queues_.erase(found);
    return;
  }
  lock.unlock();
  Reaper::Get().PostAfter({end}, [self = Ref<StreamContext>::Share(this), id] {
    self->StrikeOffIfUnused(id);
  });
}

std::vector<Ref<Queue>> StreamContext::Queues() {
  std::vector<Ref<Queue>> queues;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, listing] : queues_) {
    if (listing.streams > 0 || !listing.queue->timeline().tail().Reached()) {
      queues.push_back(listing.queue);
    }
  }
  return queues;
}

absl::Status StreamContext::SynchronizeAll(const Deadline& deadline) {
  std::vector<Point> observed_ends;
  if (observer_) observer_->ListEnds(observed_ends);
  std::vector<HeldPoint> ends;
  for (const Ref<Queue>& queue : Queues()) {
    SE_RETURN_IF_ERROR(CheckNotOwnTimeline(queue->timeline()));
    ends.emplace_back(queue->timeline().tail());
  }
  absl::Status outcome;
  for (const HeldPoint& end : ends) {
    SE_RETURN_IF_ERROR(WaitUntilReached(end.point(), deadline));
    outcome.Update(Synchronize(end.point(), deadline));
    // Its worker may be just about to, and the flush must see what they post.
    end.point().timeline->FireWaiters();
  }
  for (const Point end : observed_ends) observer_->OnHostSync(end);
  SE_RETURN_IF_ERROR(Reaper::Get().Flush(deadline));
  outcome.Update(device_->LossStatus());
  return outcome;
}

void StreamContext::Run(Worker& /*worker*/) {
  const auto self = Ref<StreamContext>::Adopt(this);
  for (const Ref<Queue>& queue : Queues()) queue->FailAsLost();
}

}  // namespace se::impl
