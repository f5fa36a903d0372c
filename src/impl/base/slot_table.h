// The storage behind handles.
#ifndef SE_IMPL_BASE_SLOT_TABLE_H_
#define SE_IMPL_BASE_SLOT_TABLE_H_

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <new>
#include <utility>

#include "absl/status/statusor.h"
#include "impl/base/handle.h"
#include "impl/base/hints.h"
#include "impl/base/process.h"
#include "impl/base/spin.h"

namespace se::impl {

// Says why `handle`, passed as the argument `role`, found no object.
SE_COLD absl::Status ExplainBadHandle(Handle handle, HandleKind expected,
                                      const char* role, bool inherited);
SE_COLD absl::Status OutOfHandles();

// What a SlotTable needs of its slots.
struct SlotBase {
  uint32_t index = 0;
  uint32_t next_free = 0;  // in the SlotList that it is on
};

// Slots are never moved or freed, so any handle leads either to nothing or to a
// slot that is safe to read; the slot's own generation then decides. Use it
// through PerProcess: the child of a fork carries on with the indices after its
// parent's, which is how it knows an inherited handle without taking a lock.
template <typename Slot>
class SlotTable {
 public:
  SlotTable() = default;
  SlotTable(const SlotTable&) = delete;
  SlotTable& operator=(const SlotTable&) = delete;
  ~SlotTable() { std::free(chunks_); }

  // A stack of slots that have no handle. It needs no memory.
  class SlotList {
   public:
    bool empty() const { return first_ == kNone; }
    void Push(Slot& slot) {
      slot.next_free = std::exchange(first_, slot.index);
    }
    Slot& Pop(const SlotTable& table) {
      Slot& slot = table.chunks_[first_ / kChunkSize][first_ % kChunkSize];
      first_ = slot.next_free;
      return slot;
    }

   private:
    uint32_t first_ = kNone;
  };

  // Null unless the handle is of this runtime and process, and of `kind`.
  Slot* Find(Handle handle, HandleKind kind) const {
    if (handle.kind() != kind || handle.tag() != tag_) return nullptr;
    Slot* chunk =
        chunks_[handle.slot() / kChunkSize].load(std::memory_order_acquire);
    return chunk == nullptr ? nullptr : chunk + handle.slot() % kChunkSize;
  }

  Handle HandleOf(const Slot& slot, HandleKind kind,
                  uint32_t generation) const {
    return {generation, kind, tag_, slot.index};
  }

  bool IsInherited(Handle handle) const {
    return handle.tag() == tag_ && handle.generation() != 0 &&
           KindName(handle.kind()) != nullptr &&
           handle.slot() / kChunkSize < first_chunk_;
  }

  absl::Status Explain(Handle handle, HandleKind kind, const char* role) const {
    return ExplainBadHandle(handle, kind, role, IsInherited(handle));
  }

  // A slot as it was recycled, or a new one.
  absl::StatusOr<Slot*> Claim() {
    const std::lock_guard lock(lock_);
    if (free_.empty() && !Grow()) return OutOfHandles();
    return &free_.Pop(*this);
  }

  // Do not recycle a slot that has used Handle::kMaxGeneration: leaving it idle
  // for good is what keeps its old handles stale.
  void Recycle(Slot& slot) {
    const std::lock_guard lock(lock_);
    free_.Push(slot);
  }

 private:
  static constexpr uint32_t kChunkSize = 256;
  static constexpr uint32_t kMaxChunks = Handle::kMaxSlots / kChunkSize;
  static constexpr uint32_t kNone = UINT32_MAX;

  // Zeros from the system, of which only the pages in use are ever touched.
  static std::atomic<Slot*>* NewDirectory() {
    void* zeros = std::calloc(kMaxChunks, sizeof(std::atomic<Slot*>));
    if (zeros == nullptr) throw std::bad_alloc();
    return static_cast<std::atomic<Slot*>*>(zeros);
  }

  struct ChunksUsed {
    std::atomic<uint32_t> count;
  };

  SE_COLD bool Grow() {
    std::atomic<uint32_t>& used = AcrossForks<ChunksUsed>().count;
    if (used == kMaxChunks) return false;
    auto chunk = std::make_unique<Slot[]>(kChunkSize);
    const uint32_t number = used++;
    for (uint32_t i = kChunkSize; i-- > 0;) {
      chunk[i].index = number * kChunkSize + i;
      free_.Push(chunk[i]);
    }
    chunks_[number].store(chunk.release(), std::memory_order_release);
    return true;
  }

  const uint32_t tag_ = RuntimeTag();
  const uint32_t first_chunk_ = AcrossForks<ChunksUsed>().count;
  std::atomic<Slot*>* const chunks_ = NewDirectory();
  SpinLock lock_;
  SlotList free_;
};

}  // namespace se::impl

#endif  // SE_IMPL_BASE_SLOT_TABLE_H_
