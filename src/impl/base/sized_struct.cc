#include "impl/base/sized_struct.h"

#include "absl/strings/str_cat.h"

namespace se::impl {

absl::Status sized_internal::CheckSize(const void* caller, const char* type) {
  if (caller == nullptr) return NullArgument(type);
  const uint64_t size = *static_cast<const uint64_t*>(caller);
  if (size >= sizeof(uint64_t) && size <= kMaxStructSize) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      type, ".struct_size is ", size, "; set it to sizeof(", type, ")"));
}

absl::Status sized_internal::CheckTailIsZero(const void* caller, uint64_t known,
                                             const char* type) {
  const uint64_t size = *static_cast<const uint64_t*>(caller);
  for (uint64_t offset = known; offset < size; ++offset) {
    if (static_cast<const char*>(caller)[offset] != 0) {
      return absl::InvalidArgumentError(absl::StrCat(
          type, " sets a field at offset ", offset, ", but this runtime (ABI ",
          SE_ABI_MAJOR, ".", SE_ABI_MINOR, ") knows only the first ", known,
          " bytes; leave the field zero or upgrade the runtime"));
    }
  }
  return absl::OkStatus();
}

absl::Status UnknownFlags(uint64_t unknown, const char* field) {
  return absl::InvalidArgumentError(
      absl::StrCat(field, " has the unknown flags 0x", absl::Hex(unknown),
                   "; this call in ABI ", SE_ABI_MAJOR, ".", SE_ABI_MINOR,
                   " needs them to be zero"));
}

absl::Status NullArgument(const char* name) {
  return absl::InvalidArgumentError(absl::StrCat(name, " is null"));
}

}  // namespace se::impl
