#include "impl/queue/op_log.h"

#include <algorithm>
#include <utility>

namespace se::impl {
namespace {

// Small at first, as a program may have thousands of streams.
constexpr size_t kFirstCapacity = 512;
constexpr size_t kUsualCapacity = 32 << 10;
constexpr size_t kKeptCapacity = 2 << 20;

}  // namespace

OpLog::OpLog(const Timeline& timeline)
    : timeline_(timeline), oldest_(NewSegment(kFirstCapacity)) {
  WriteInto(*oldest_);
}

OpLog::~OpLog() {
  // One by one: letting the chain destroy itself could overflow the stack.
  while (oldest_ != nullptr) TakeOldest();
}

Op* OpLog::Find(uint64_t sequence) const {
  Segment* segment = oldest_.get();
  if (sequence < segment->first_sequence) return nullptr;
  while (segment->next != nullptr &&
         segment->next->first_sequence <= sequence) {
    segment = segment->next.get();
  }
  Cursor cursor(*segment);
  while (cursor.Peek() != nullptr && cursor.sequence() < sequence) {
    cursor.Advance();
  }
  return cursor.Peek();
}

void OpLog::Trim() {
  while (total_capacity_ > kKeptCapacity && OldestIsFinished()) {
    total_capacity_ -= TakeOldest()->capacity;
  }
}

std::unique_ptr<OpLog::Segment> OpLog::NewSegment(size_t capacity) {
  auto segment = std::make_unique<Segment>();
  segment->records =
      std::make_unique_for_overwrite<Op[]>(capacity / sizeof(Op));
  segment->capacity = capacity;
  total_capacity_ += capacity;
  return segment;
}

bool OpLog::OldestIsFinished() const {
  return oldest_->next != nullptr &&
         timeline_.completed() >= oldest_->next->first_sequence;
}

std::unique_ptr<OpLog::Segment> OpLog::TakeOldest() {
  std::unique_ptr<Segment> taken = std::move(oldest_);
  oldest_ = std::move(taken->next);
  return taken;
}

void OpLog::AddSegment(size_t size) {
  // Segments grow with the backlog, and those that it has outgrown are freed.
  const size_t needed = std::max(size + sizeof(Op), kFirstCapacity);
  const size_t wanted =
      std::max(needed, std::min(newest_->capacity, kUsualCapacity));
  std::unique_ptr<Segment> segment;
  while (segment == nullptr && OldestIsFinished()) {
    segment = TakeOldest();
    if (segment->capacity < wanted) {
      total_capacity_ -= std::exchange(segment, nullptr)->capacity;
    }
  }
  if (segment == nullptr) {
    const bool outgrown = oldest_->next != nullptr;
    segment = NewSegment(
        std::max(wanted, outgrown ? std::min(2 * wanted, kUsualCapacity) : 0));
  }
  Op* last_header = end_;
  newest_->next = std::move(segment);
  WriteInto(*newest_->next);
  SizeOf(*last_header).store(kEndOfSegment, std::memory_order_release);
}

void OpLog::WriteInto(Segment& segment) {
  newest_ = &segment;
  segment.first_sequence = timeline_.submitted() + 1;
  end_ = segment.records.get();
  room_ = segment.capacity;
  SizeOf(*end_).store(0, std::memory_order_relaxed);
}

}  // namespace se::impl
