#ifndef SE_CPP_TEMPORARY_MEMORY_H_
#define SE_CPP_TEMPORARY_MEMORY_H_

#include <cstddef>
#include <utility>

#include "absl/status/status.h"
#include "se_c_api.h"
#include "se_cpp/device_slice.h"

namespace se {

// Scratch memory in one stream's order, from Stream::AllocateTemporaryArray.
// Finalize it as soon as its last use is enqueued: it returns to the pool in
// stream order and nobody waits. It may outlive its stream.
class TemporaryDeviceMemoryBase {
 public:
  TemporaryDeviceMemoryBase() = default;
  // Takes over one count on raw.opaque.
  TemporaryDeviceMemoryBase(const SE_ExecutorApiFn* api,
                            const SE_DeviceMemoryBase& raw)
      : memory_(api, raw) {}

  TemporaryDeviceMemoryBase(const TemporaryDeviceMemoryBase&) = delete;
  TemporaryDeviceMemoryBase& operator=(const TemporaryDeviceMemoryBase&) =
      delete;
  TemporaryDeviceMemoryBase(TemporaryDeviceMemoryBase&& other) noexcept
      : memory_(std::exchange(other.memory_, {})),
        finalized_(std::exchange(other.finalized_, false)) {}
  TemporaryDeviceMemoryBase& operator=(
      TemporaryDeviceMemoryBase&& other) noexcept;
  // Finalizes, unless that has been done.
  ~TemporaryDeviceMemoryBase();

  // After Finalize these are stale: an operation refuses them, even if another
  // buffer has taken the same place.
  DeviceSlice<const std::byte> device_memory() const { return memory_; }
  DeviceSlice<std::byte> mutable_device_memory() { return memory_; }

  // FAILED_PRECONDITION: finalized already. INVALID_ARGUMENT: empty.
  absl::Status Finalize();

  // An empty object is neither allocated nor finalized.
  bool IsFinalized() const { return finalized_; }
  bool IsAllocated() const {
    return memory_.raw().opaque != nullptr && !finalized_;
  }

 private:
  DeviceSlice<std::byte> memory_;
  bool finalized_ = false;
};

template <WritableElement T>
class TemporaryDeviceMemory : public TemporaryDeviceMemoryBase {
 public:
  using TemporaryDeviceMemoryBase::TemporaryDeviceMemoryBase;

  DeviceSlice<const T> device_memory() const {
    const auto bytes = TemporaryDeviceMemoryBase::device_memory();
    return {bytes.api(), bytes.raw()};
  }
  DeviceSlice<T> mutable_device_memory() {
    const auto bytes = TemporaryDeviceMemoryBase::mutable_device_memory();
    return {bytes.api(), bytes.raw()};
  }
};

}  // namespace se

#endif  // SE_CPP_TEMPORARY_MEMORY_H_
