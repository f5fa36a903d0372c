#ifndef SE_CPP_DEVICE_MEMORY_H_
#define SE_CPP_DEVICE_MEMORY_H_

#include <cstdint>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "se_c_api.h"
#include "se_cpp/device_slice.h"
#include "se_cpp/owner.h"

namespace se {

// Owns a buffer, and serves wherever a slice of all of it would. It may be
// destroyed at any time: the memory is reused only after the work that names it
// has finished.
template <Element T>
class DeviceMemory : public DeviceSlice<T> {
 public:
  DeviceMemory() = default;
  // Takes over one count on raw.opaque.
  DeviceMemory(const SE_ExecutorApiFn* api, const SE_DeviceMemoryBase& raw)
      : DeviceSlice<T>(api, raw) {}

  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  DeviceMemory(DeviceMemory&& other) noexcept
      : DeviceSlice<T>(other.Detach()) {}
  DeviceMemory& operator=(DeviceMemory&& other) noexcept {
    DeviceMemory taken(std::move(other));
    std::swap<DeviceSlice<T>>(*this, taken);
    return *this;
  }
  ~DeviceMemory() { internal::Release(this->api(), this->raw().opaque); }

  explicit operator bool() const { return this->raw().opaque != nullptr; }

  // Hands the count to the caller and leaves this owner empty.
  DeviceSlice<T> Detach() { return std::exchange<DeviceSlice<T>>(*this, {}); }

  // A second owner of the same buffer.
  absl::StatusOr<DeviceMemory> Share() const {
    absl::Status status = internal::Retain(this->api(), this->raw().opaque);
    if (!status.ok()) return status;
    return DeviceMemory(this->api(), this->raw());
  }

  // Takes over a buffer of another element type.
  // INVALID_ARGUMENT: the size of T does not divide the buffer's.
  template <WritableElement U>
  static absl::StatusOr<DeviceMemory> From(
      absl::StatusOr<DeviceMemory<U>> memory) {
    if (!memory.ok()) return memory.status();
    const auto typed = memory->template As<T>();
    if (!typed.ok()) return typed.status();
    memory->Detach();
    return DeviceMemory(typed->api(), typed->raw());
  }
};

namespace internal {
absl::StatusOr<void*> HostAddress(const DeviceSliceBase& memory,
                                  uint64_t alignment);
}  // namespace internal

// A buffer that the host can also read and write. Touch the elements only while
// no queued work uses them, as after SynchronizeContents, or from a host
// function that names the buffer.
template <Element T>
class PinnedMemory : public DeviceMemory<T> {
 public:
  PinnedMemory() = default;

  // FAILED_PRECONDITION: the host cannot reach the buffer.
  static absl::StatusOr<PinnedMemory> From(
      absl::StatusOr<DeviceMemory<T>> memory) {
    if (!memory.ok()) return memory.status();
    const auto address = internal::HostAddress(*memory, alignof(T));
    if (!address.ok()) return address.status();
    return PinnedMemory(*std::move(memory), static_cast<T*>(*address));
  }

  absl::Span<T> span() const { return {data_, this->size()}; }

 private:
  PinnedMemory(DeviceMemory<T> memory, T* data)
      : DeviceMemory<T>(std::move(memory)), data_(data) {}

  T* data_ = nullptr;
};

}  // namespace se

#endif  // SE_CPP_DEVICE_MEMORY_H_
