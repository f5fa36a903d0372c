#include "impl/base/handle_table.h"

#include "absl/strings/str_cat.h"
#include "impl/base/status.h"

namespace se::impl {
namespace {

uint32_t GenerationOf(uint64_t word) {
  return Handle(std::bit_cast<const void*>(word)).generation();
}

}  // namespace

absl::StatusOr<Handle> HandleTable::Add(HandleKind kind,
                                        Ref<RefCounted> object) {
  SE_ASSIGN_OR_RETURN(Slot * slot, slots_.Claim());
  const Handle handle = slots_.HandleOf(
      *slot, kind,
      GenerationOf(slot->word.load(std::memory_order_relaxed)) + 1);
  slot->object = object.Detach();
  slot->word.store((handle.bits() & ~kCounts) | kOneClient,
                   std::memory_order_release);
  return handle;
}

absl::Status HandleTable::Retain(Handle handle) {
  Slot* slot = slots_.Find(handle, handle.kind());
  uint64_t word = slot == nullptr ? 0 : slot->word.load();
  do {
    if (!IsLive(word, handle)) return Explain(handle, handle.kind(), "handle");
    if ((word & kClients) == kClients) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the handle has reached the limit of ",
                       kClients / kOneClient, " counts"));
    }
  } while (!slot->word.compare_exchange_weak(word, word + kOneClient));
  return absl::OkStatus();
}

absl::Status HandleTable::Release(Handle handle) {
  if (slots_.IsInherited(handle)) return absl::OkStatus();
  Slot* slot = slots_.Find(handle, handle.kind());
  uint64_t word = slot == nullptr ? 0 : slot->word.load();
  do {
    if (!IsLive(word, handle)) return Explain(handle, handle.kind(), "handle");
  } while (!slot->word.compare_exchange_weak(word, word - kOneClient));
  if ((word & kCounts) == kOneClient) Clear(*slot, word);
  return absl::OkStatus();
}

absl::Status HandleTable::Explain(Handle handle, HandleKind kind,
                                  const char* role) const {
  if (!IsLive(handle, kind)) return slots_.Explain(handle, kind, role);
  return absl::ResourceExhaustedError(absl::StrCat(
      role, " is at the limit of ", kPins, " calls in progress on one handle"));
}

void HandleTable::Clear(Slot& slot, uint64_t word) {
  const auto object =
      Ref<RefCounted>::Adopt(std::exchange(slot.object, nullptr));
  if (GenerationOf(word) < Handle::kMaxGeneration) slots_.Recycle(slot);
}

}  // namespace se::impl
