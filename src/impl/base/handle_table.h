// Checked, counted handles to RefCounted objects, of every kind but buffers.
//
// Lock-free. One word per slot holds generation, kind, the client's count and
// the number of calls in progress ("pins"). Invariant: the slot owns one
// reference to its object while either number is above zero, neither rises once
// the client's count is zero, and whoever brings both to zero clears the slot.
// The word is published with release and changed with acq_rel, which orders the
// object's construction before, and its destruction after, every use.
#ifndef SE_IMPL_BASE_HANDLE_TABLE_H_
#define SE_IMPL_BASE_HANDLE_TABLE_H_

#include <atomic>
#include <cstdint>
#include <utility>

#include "absl/status/statusor.h"
#include "impl/base/hints.h"
#include "impl/base/ref.h"
#include "impl/base/slot_table.h"

namespace se::impl {

class HandleTable {
 public:
  struct alignas(kCacheLine) Slot : SlotBase {
    std::atomic<uint64_t> word{0};
    RefCounted* object = nullptr;
  };

  static HandleTable& Get() { return PerProcess<HandleTable>(); }

  // A new handle with a client's count of one.
  absl::StatusOr<Handle> Add(HandleKind kind, Ref<RefCounted> object);
  absl::Status Retain(Handle handle);
  // Does nothing to an inherited handle.
  absl::Status Release(Handle handle);

  // Null if the handle is bad.
  Slot* Pin(Handle handle, HandleKind kind) {
    Slot* slot = slots_.Find(handle, kind);
    if (slot == nullptr) return nullptr;
    uint64_t word = slot->word.load(std::memory_order_relaxed);
    do {
      if (!IsLive(word, handle) || (word & kPins) == kPins) return nullptr;
    } while (!slot->word.compare_exchange_weak(word, word + kOnePin,
                                               std::memory_order_acq_rel));
    return slot;
  }

  // Whether Pin would succeed now. Writes nothing, and keeps nothing alive.
  bool IsLive(Handle handle, HandleKind kind) const {
    const Slot* slot = slots_.Find(handle, kind);
    return slot != nullptr &&
           IsLive(slot->word.load(std::memory_order_relaxed), handle);
  }

  static void Unpin(Slot& slot) {
    const uint64_t word =
        slot.word.fetch_sub(kOnePin, std::memory_order_acq_rel) - kOnePin;
    if (ABSL_PREDICT_FALSE((word & kCounts) == 0)) Get().Clear(slot, word);
  }

  SE_COLD absl::Status Explain(Handle handle, HandleKind kind,
                               const char* role) const;

 private:
  // The top 30 bits of the word are those of the handle.
  static constexpr uint64_t kCounts = (uint64_t{1} << 34) - 1;
  static constexpr uint64_t kOnePin = 1;
  static constexpr uint64_t kOneClient = uint64_t{1} << 14;
  static constexpr uint64_t kPins = kOneClient - 1;
  static constexpr uint64_t kClients = kCounts - kPins;

  static bool IsLive(uint64_t word, Handle handle) {
    return (word ^ handle.bits()) <= kCounts && (word & kClients) != 0;
  }
  SE_APART void Clear(Slot& slot, uint64_t word);

  SlotTable<Slot> slots_;
};

// Keeps the object behind a handle alive for the length of a call, whatever
// other threads release. T names its kind in T::kHandleKind.
template <typename T>
class Pinned {
 public:
  explicit Pinned(const void* handle)
      : slot_(HandleTable::Get().Pin(Handle(handle), T::kHandleKind)) {}
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;
  ~Pinned() {
    if (slot_ != nullptr) HandleTable::Unpin(*slot_);
  }

  explicit operator bool() const { return slot_ != nullptr; }
  T* get() const { return static_cast<T*>(slot_->object); }
  T& operator*() const { return *get(); }
  T* operator->() const { return get(); }
  Ref<T> Share() const { return Ref<T>::Share(get()); }

 private:
  HandleTable::Slot* slot_;
};

}  // namespace se::impl

// Declares `name`, a Pinned<Type>, or returns why `handle` is bad. The message
// calls the argument `name`.
#define SE_PIN_OR_RETURN(Type, name, handle)                                \
  const ::se::impl::Pinned<Type> name(handle);                              \
  if (ABSL_PREDICT_FALSE(!(name)))                                          \
  return ::se::impl::HandleTable::Get().Explain(::se::impl::Handle(handle), \
                                                Type::kHandleKind, #name)

#endif  // SE_IMPL_BASE_HANDLE_TABLE_H_
