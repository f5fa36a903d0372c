#include "impl/memory/pending_blocks.h"

#include <algorithm>
#include <iterator>

namespace se::impl {

void PendingBlocks::Add(Block* block, absl::Span<const Point> points) {
  block->state = Block::State::kPending;
  points_[block].assign(points.begin(), points.end());
  for (const Point& point : points) {
    by_sequence_.insert({point.timeline, point.sequence, block});
  }
  if (points.size() == 1) {
    by_size_.insert({points[0].timeline, block->size, block});
  }
}

void PendingBlocks::Reclaim(size_t max_timelines,
                            absl::FunctionRef<void(Block*)> finished) {
  Timeline* first = nullptr;
  for (; max_timelines > 0 && !empty(); --max_timelines) {
    auto entry = NextTimeline(last_reclaimed_);
    if (entry == by_sequence_.end()) entry = by_sequence_.begin();
    Timeline* timeline = entry->timeline;
    // The first to be left with blocks marks a full turn.
    if (timeline == first) return;
    last_reclaimed_ = timeline;

    const uint64_t completed = timeline->completed();
    while (entry != by_sequence_.end() && entry->timeline == timeline) {
      if (entry->key > completed) {
        if (first == nullptr) first = timeline;
        break;
      }
      Block* block = (entry++)->block;
      auto& points = points_.find(block)->second;
      if (points.size() == 1) {
        Remove(block);
        finished(block);
        continue;
      }
      by_sequence_.erase(std::prev(entry));
      points.erase(std::find_if(points.begin(), points.end(), [&](Point point) {
        return point.timeline == timeline;
      }));
      if (points.size() == 1) {
        by_size_.insert({points[0].timeline, block->size, block});
      }
    }
  }
}

Block* PendingBlocks::Find(Timeline* timeline, uint64_t size,
                           uint64_t alignment) const {
  // The smallest may be misaligned; one that has room for any padding is not.
  for (const uint64_t least : {size, size + alignment - 1}) {
    const auto entry = by_size_.lower_bound({timeline, least, nullptr});
    if (entry == by_size_.end() || entry->timeline != timeline) break;
    if (entry->block->Fits(size, alignment)) return entry->block;
  }
  return nullptr;
}

Block* PendingBlocks::Merge(Timeline* timeline, uint64_t size,
                            uint64_t alignment, uint64_t& absorbed) {
  const auto usable = [&](const Block* block) {
    return block != nullptr && (block->free() || WaitsOnlyFor(block, timeline));
  };
  for (auto entry = by_size_.lower_bound({timeline, 0, nullptr});
       entry != by_size_.end() && entry->timeline == timeline; ++entry) {
    // Each run of usable blocks is measured once, from its start.
    Block* first = entry->block;
    if (first->before != nullptr && first->before->free()) {
      first = first->before;
    }
    if (usable(first->before)) continue;
    const uint64_t wanted = first->Padding(alignment) + size;
    uint64_t run = 0;
    for (const Block* block = first; run < wanted && usable(block);
         block = block->after) {
      run += block->size;
    }
    if (run >= wanted) return MergeFrom(first, timeline, wanted, absorbed);
  }
  return nullptr;
}

Block* PendingBlocks::MergeFrom(Block* first, Timeline* timeline, uint64_t size,
                                uint64_t& absorbed) {
  Point latest{timeline, 0};
  // Takes no more than `bytes` of the block; the rest stays as it was.
  const auto detach = [&](Block* block, uint64_t bytes) {
    bytes = std::min(bytes, block->size);
    if (block->free()) {
      heap_.Take(block, bytes, 1);
      absorbed += bytes;
      return;
    }
    Point pending;
    Take(block, bytes, 1, pending);
    latest.sequence = std::max(latest.sequence, pending.sequence);
  };
  detach(first, size);
  while (first->size < size) {
    detach(first->after, size - first->size);
    heap_.Join(first);
  }
  Add(first, {&latest, 1});
  return first;
}

Block* PendingBlocks::Take(Block* block, uint64_t size, uint64_t alignment,
                           Point& pending) {
  pending = Remove(block);
  if (const uint64_t padding = block->Padding(alignment)) {
    Block* front = block;
    block = heap_.Split(front, padding);
    Add(front, {&pending, 1});
  }
  if (block->size > size) Add(heap_.Split(block, size), {&pending, 1});
  block->state = Block::State::kUsed;
  return block;
}

std::vector<Point> PendingBlocks::FirstPoints() const {
  std::vector<Point> points;
  for (auto entry = by_sequence_.begin(); entry != by_sequence_.end();
       entry = NextTimeline(entry->timeline)) {
    points.push_back({entry->timeline, entry->key});
  }
  return points;
}

std::vector<Point> PendingBlocks::LastPoints() const {
  std::vector<Point> points = FirstPoints();
  for (Point& point : points) {
    point.sequence = std::prev(NextTimeline(point.timeline))->key;
  }
  return points;
}

PendingBlocks::Index::const_iterator PendingBlocks::NextTimeline(
    Timeline* timeline) const {
  return by_sequence_.lower_bound({timeline, UINT64_MAX, nullptr});
}

bool PendingBlocks::WaitsOnlyFor(const Block* block,
                                 const Timeline* timeline) const {
  const auto found = points_.find(block);
  return found != points_.end() && found->second.size() == 1 &&
         found->second[0].timeline == timeline;
}

Point PendingBlocks::Remove(Block* block) {
  const auto found = points_.find(block);
  const Point point = found->second[0];
  points_.erase(found);
  by_sequence_.erase({point.timeline, point.sequence, block});
  by_size_.erase({point.timeline, block->size, block});
  return point;
}

}  // namespace se::impl
