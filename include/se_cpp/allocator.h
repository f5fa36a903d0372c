#ifndef SE_CPP_ALLOCATOR_H_
#define SE_CPP_ALLOCATOR_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "se_c_api.h"
#include "se_cpp/device_memory.h"
#include "se_cpp/device_slice.h"
#include "se_cpp/owner.h"

namespace se {

class Stream;

using AllocatorInfo = SE_AllocatorInfo;
using AllocatorStats = SE_AllocatorStats;

enum class MemoryKind : uint32_t {
  kDevice = SE_MEMORY_DEVICE,
  kPinned = SE_MEMORY_PINNED,
};

enum class Strategy : uint32_t {
  kDefault = SE_STRATEGY_DEFAULT,  // the setting SE_ALLOCATOR, else the pool
  kPool = SE_STRATEGY_POOL,
  kDirect = SE_STRATEGY_DIRECT,
};

// See SE_AllocatorOptions. The functions may run on several threads at once.
struct AllocatorOptions {
  using Visitor =
      std::function<void(void* address, int32_t numa_node, uint64_t size)>;

  const char* name = nullptr;
  MemoryKind kind = MemoryKind::kDevice;
  Strategy strategy = Strategy::kDefault;
  uint32_t checks = 0;  // SE_CHECK_*
  std::optional<uint16_t> numa_node = std::nullopt;
  bool lock_pages = false;
  uint64_t limit = 0;
  uint64_t region_size = 0;
  std::optional<absl::Duration> pressure_timeout = std::nullopt;
  std::function<absl::StatusOr<void*>(uint64_t size, uint64_t alignment)>
      source_allocate = nullptr;
  std::function<void(void* region, uint64_t size)> source_free = nullptr;
  Visitor on_allocate = nullptr;
  Visitor on_free = nullptr;
};

struct AllocateOptions {
  const char* label = nullptr;
  uint64_t alignment = 0;  // never less than the element's or the device's
  // With a stream the buffer is ready in that stream's order only.
  const Stream* stream = nullptr;
};

class Allocator : public Owner<Allocator, SE_Allocator> {
 public:
  using Owner::Owner;

  // A buffer of count elements, with undefined contents.
  // RESOURCE_EXHAUSTED: the message accounts for the memory.
  template <WritableElement T>
  absl::StatusOr<DeviceMemory<T>> Allocate(
      uint64_t count, const AllocateOptions& options = {}) const {
    const auto raw = AllocateRaw(count, sizeof(T), alignof(T), options);
    if (!raw.ok()) return raw.status();
    return DeviceMemory<T>(api(), *raw);
  }

  // The same from an allocator of pinned memory, with the host's view of it.
  template <WritableElement T>
  absl::StatusOr<PinnedMemory<T>> AllocatePinned(
      uint64_t count, const AllocateOptions& options = {}) const {
    return PinnedMemory<T>::From(Allocate<T>(count, options));
  }

  absl::StatusOr<AllocatorInfo> Describe() const;
  absl::StatusOr<AllocatorStats> GetStats() const;
  absl::Status ResetPeak() const;

  // Zero removes the cap.
  absl::Status SetLimit(uint64_t limit) const;

  // Gives idle regions back, and returns their size.
  absl::StatusOr<uint64_t> Trim(uint64_t keep_bytes = 0) const;

  // The hook is asked to free buffers before a request fails. Null removes it.
  absl::Status SetPressureHook(std::function<void(uint64_t size)> hook) const;

  // Checks guards and poison now, and returns the number of findings reported.
  absl::StatusOr<uint64_t> Check() const;

  // Every region and block, as JSON.
  absl::StatusOr<std::string> Snapshot() const;

 private:
  absl::StatusOr<SE_DeviceMemoryBase> AllocateRaw(
      uint64_t count, uint64_t element_size, uint64_t element_alignment,
      const AllocateOptions& options) const;
};

}  // namespace se

#endif  // SE_CPP_ALLOCATOR_H_
