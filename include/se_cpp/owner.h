#ifndef SE_CPP_OWNER_H_
#define SE_CPP_OWNER_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "se_c_api.h"

namespace se {
namespace internal {

absl::Status Retain(const SE_ExecutorApiFn* api, void* handle);

// A destructor has nobody to tell that a handle was stale or inherited.
inline void Release(const SE_ExecutorApiFn* api, void* handle) {
  if (handle == nullptr) return;
  if (SE_Status* failure = api->Handle_Release(handle)) {
    api->Status_Release(failure);
  }
}

}  // namespace internal

// One count on a handle, with the table that it came from: the base of Stream,
// Event and the rest. Destroying it never waits for or cancels work.
//
// A default-constructed or moved-from owner is empty, and its methods give
// INVALID_ARGUMENT. Const methods may be called from several threads at once.
template <typename Self, typename Handle>
class Owner {
 public:
  Owner() = default;
  // Takes over one count on a handle from the C table.
  Owner(const SE_ExecutorApiFn* api, Handle* handle)
      : api_(api), handle_(handle) {}

  Owner(const Owner&) = delete;
  Owner& operator=(const Owner&) = delete;
  Owner(Owner&& other) noexcept
      : api_(std::exchange(other.api_, nullptr)),
        handle_(std::exchange(other.handle_, nullptr)) {}
  Owner& operator=(Owner&& other) noexcept {
    Owner taken(std::move(other));
    std::swap(api_, taken.api_);
    std::swap(handle_, taken.handle_);
    return *this;
  }
  ~Owner() { internal::Release(api_, handle_); }

  explicit operator bool() const { return handle_ != nullptr; }
  const SE_ExecutorApiFn* api() const { return api_; }
  Handle* handle() const { return handle_; }

  // Hands the count to the caller and leaves this owner empty.
  Handle* Detach() {
    api_ = nullptr;
    return std::exchange(handle_, nullptr);
  }

  // A second owner of the same object.
  absl::StatusOr<Self> Share() const {
    absl::Status status = internal::Retain(api_, handle_);
    if (!status.ok()) return status;
    return Self(api_, handle_);
  }

 private:
  const SE_ExecutorApiFn* api_ = nullptr;
  Handle* handle_ = nullptr;
};

}  // namespace se

#endif  // SE_CPP_OWNER_H_
