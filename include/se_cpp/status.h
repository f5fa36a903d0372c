#ifndef SE_CPP_STATUS_H_
#define SE_CPP_STATUS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "se_c_api.h"

namespace se {

// True if the caller's own timeout ran out. Work that failed with
// DEADLINE_EXCEEDED gives false.
bool IsWaitExpired(const absl::Status& status);

// True if the device can do no more work.
bool IsDeviceLost(const absl::Status& status);

// The vendor's own error number, or 0. One that a host function attaches to its
// status comes back from whatever reports the failure.
int64_t NativeCode(const absl::Status& status);
absl::Status WithNativeCode(absl::Status status, int64_t native_code);

namespace internal {
absl::Status TakeFailure(const SE_ExecutorApiFn* api, SE_Status* failure);
}  // namespace internal

// Converts and releases the result of a direct call through the table.
inline absl::Status TakeStatus(const SE_ExecutorApiFn* api, SE_Status* status) {
  return status == nullptr ? absl::OkStatus()
                           : internal::TakeFailure(api, status);
}

}  // namespace se

#endif  // SE_CPP_STATUS_H_
