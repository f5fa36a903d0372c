// How the wrappers call through a table that may be older than their header.
#ifndef SE_WRAPPERS_CALL_H_
#define SE_WRAPPERS_CALL_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "se_c_api.h"
#include "se_cpp/status.h"

// Calls an entry and gives an absl::Status. The arguments are evaluated only if
// the table has the entry, so what they hand over is never lost.
#define SE_CALL(api, entry, ...)                                      \
  (::se::internal::HasEntry((api), offsetof(SE_ExecutorApiFn, entry)) \
       ? ::se::TakeStatus((api), (api)->entry(__VA_ARGS__))           \
       : ::se::internal::CannotCall((api), #entry))

namespace se::internal {

inline bool HasEntry(const SE_ExecutorApiFn* api, size_t offset) {
  return api != nullptr && offset + sizeof(void*) <= api->struct_size;
}

// The error for an empty object, or for a table that ends before the entry.
absl::Status CannotCall(const SE_ExecutorApiFn* api, const char* entry);

// A growable struct with every field at its default.
template <typename Struct>
Struct Sized() {
  Struct value = {};
  value.struct_size = sizeof(Struct);
  return value;
}

// A negative timeout polls.
uint64_t ToTimeout(absl::Duration timeout);

// For fields of options, where zero would select the default.
uint64_t ToTimeoutField(std::optional<absl::Duration> timeout);

// Saturates, so that the runtime refuses a count that does not fit.
inline uint32_t ToCount(size_t count) {
  return count < UINT32_MAX ? static_cast<uint32_t>(count) : UINT32_MAX;
}

// Copies a text and releases it.
absl::StatusOr<std::string> TakeText(const SE_ExecutorApiFn* api,
                                     SE_Text* text);

}  // namespace se::internal

#endif  // SE_WRAPPERS_CALL_H_
