// What a buffer's handle leads to.
#ifndef SE_IMPL_MEMORY_BUFFER_SLOT_H_
#define SE_IMPL_MEMORY_BUFFER_SLOT_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "impl/base/process.h"
#include "impl/base/ref.h"
#include "impl/base/slot_table.h"
#include "impl/base/spin.h"
#include "impl/memory/extent.h"
#include "impl/memory/memory_observer.h"
#include "impl/sync/timeline.h"

namespace se::impl {

struct Block;
class Buffer;
class BufferRef;

// Whoever supplied a buffer's memory: an allocator, or an import.
class BufferOwner {
 public:
  // Nothing can name `buffer` any more, and it is the owner's again. Its uses
  // are those that are not known to have finished. No lock is held.
  virtual void Retire(Buffer& buffer) = 0;
  // The client has changed the label. No lock is held.
  virtual void Relabel(const Buffer& /*buffer*/, absl::string_view /*label*/) {}

 protected:
  ~BufferOwner() = default;
};

using BufferTable = SlotTable<Buffer>;
inline BufferTable& Buffers() { return PerProcess<BufferTable>(); }

// A buffer that is in use, as reports show it.
struct BufferSummary {
  const Block* block;
  uint64_t size;
  std::string label;
  bool freed;  // only a lease or a call in progress holds it
};

// From Publish until Retire, the public fields are constant and the rest is
// guarded by the slot's lock. At other times the slot is its owner's alone: a
// thread with a stale handle takes the lock, but reads only `handle_`, whose
// release store in Publish is what makes the other fields visible.
class alignas(kCacheLine) Buffer : public SlotBase {
 public:
  // The published buffers of `owner`. Looks at every slot of the process.
  static std::vector<BufferSummary> ListOwnedBy(const BufferOwner* owner);

  // Drops a client's count. With `whole`, only if that covers the buffer.
  static absl::Status Release(Handle handle, const SE_DeviceMemoryBase* whole);
  static absl::Status Retain(Handle handle);

  // For the owner, while the buffer is not published:
  absl::string_view label() const {
    return label_ == nullptr ? absl::string_view() : *label_;
  }
  void set_label(absl::string_view label) {
    if (label_ != nullptr || !label.empty()) StoreLabel(label);
  }
  absl::Span<const Point> uses() const { return uses_; }
  // Forgets all uses but `point`, which may be null.
  void ResetUses(Point point) {
    while (!uses_.empty()) uses_.pop_back();  // clear() would drop the storage
    if (point.timeline != nullptr) uses_.push_back(point);
  }
  // Whether the slot has no generation left for another handle.
  bool worn_out() const { return generation_ == Handle::kMaxGeneration; }
  // Gives the slot back to the table.
  void Recycle() {
    if (!worn_out()) Buffers().Recycle(*this);
  }
  // The last handle that was published.
  Handle handle() const {
    return Buffers().HandleOf(*this, HandleKind::kBuffer, generation_);
  }

  // Makes a handle with a count of one. `temporary_observer` may be null.
  SE_DeviceMemoryBase Publish(MemoryObserver* temporary_observer) {
    if (ABSL_PREDICT_FALSE(temporary_observer != nullptr)) {
      temporary_observer_ = Ref<MemoryObserver>::Share(temporary_observer);
      temporary_observer->OnTemporary(static_cast<int64_t>(size));
    }
    clients_ = 1;
    ++generation_;
    const Handle published = handle();
    const SE_DeviceMemoryBase memory{published.As<SE_Buffer>(), 0, size};
    handle_.store(published.bits(), std::memory_order_release);
    return memory;
  }

  BufferOwner* owner = nullptr;
  const Extent* extent = nullptr;
  uint64_t offset = 0;  // in the extent
  uint64_t size = 0;    // as requested
  uint64_t allocated_size = 0;
  Block* block = nullptr;  // null if it is empty or imported

 private:
  friend BufferRef;

  bool Answers(Handle handle) const {
    return handle_.load(std::memory_order_acquire) == handle.bits() &&
           clients_ != 0;
  }
  void StoreLabel(absl::string_view label);
  void Stamp(Point point);
  // Unlocks, and retires the buffer if neither count is left.
  void UnlockAndRetireIfUnused();

  std::atomic<uint64_t> handle_{0};
  SpinLock lock_;
  uint32_t generation_ = 0;
  uint32_t clients_ = 0;
  uint32_t holds_ = 0;                  // BufferRefs
  absl::InlinedVector<Point, 1> uses_;  // the last on each timeline
  std::unique_ptr<std::string> label_;  // kept for the slot's next buffer
  Ref<MemoryObserver> temporary_observer_;
};

}  // namespace se::impl

#endif  // SE_IMPL_MEMORY_BUFFER_SLOT_H_
