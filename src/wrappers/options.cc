#include "options.h"

#include <cstdint>

#include "se_cpp/macros.h"

namespace se::internal {
namespace {

// An allocator's user_data is a copy of its options.
const AllocatorOptions& Functions(void* data) {
  return *static_cast<const AllocatorOptions*>(data);
}

bool HasFunctions(const AllocatorOptions& options) {
  return options.source_allocate || options.source_free ||
         options.on_allocate || options.on_free;
}

SE_Code SourceAllocate(void* data, uint64_t size, uint64_t alignment,
                       void** region, SE_Error* error) {
  return RunFallible(
      [&]() -> absl::Status {
        SE_ASSIGN_OR_RETURN(*region,
                            Functions(data).source_allocate(size, alignment));
        return absl::OkStatus();
      },
      error);
}

void SourceFree(void* data, void* region, uint64_t size) {
  RunInfallible([&] { Functions(data).source_free(region, size); });
}

void OnAllocate(void* data, void* address, int32_t node, uint64_t size) {
  RunInfallible([&] { Functions(data).on_allocate(address, node, size); });
}

void OnFree(void* data, void* address, int32_t node, uint64_t size) {
  RunInfallible([&] { Functions(data).on_free(address, node, size); });
}

void OnReport(void* data, const SE_Report* report) {
  using Handler = decltype(ExecutorOptions::on_report);
  RunInfallible([&] { UserData::Invoke<Handler>(data, *report); });
}

}  // namespace

RawImportOptions::RawImportOptions(const ImportOptions& options)
    : keep_alive_(PackIfSet(options.keep_alive)) {
  raw_.label = options.label;
}

const SE_ImportOptions* RawImportOptions::Hand() {
  raw_.destructor = keep_alive_.destructor();
  raw_.destructor_data = keep_alive_.Hand();
  return &raw_;
}

RawAllocatorOptions::RawAllocatorOptions(const AllocatorOptions& options,
                                         MemoryKind kind)
    : functions_(HasFunctions(options) ? UserData::Pack(options) : UserData()) {
  raw_.name = options.name;
  raw_.kind = static_cast<uint32_t>(kind);
  raw_.strategy = static_cast<uint32_t>(options.strategy);
  raw_.checks = options.checks;
  if (options.numa_node) raw_.numa_node = SE_NUMA_NODE(*options.numa_node);
  raw_.flags = options.lock_pages ? SE_ALLOCATOR_LOCK_PAGES : 0;
  raw_.limit = options.limit;
  raw_.region_size = options.region_size;
  raw_.pressure_timeout_ns = ToTimeoutField(options.pressure_timeout);
  if (options.source_allocate) raw_.source_allocate = SourceAllocate;
  if (options.source_free) raw_.source_free = SourceFree;
  if (options.on_allocate) raw_.on_allocate = OnAllocate;
  if (options.on_free) raw_.on_free = OnFree;
}

const SE_AllocatorOptions* RawAllocatorOptions::Hand() {
  raw_.destructor = functions_.destructor();
  raw_.user_data = functions_.Hand();
  return &raw_;
}

RawExecutorOptions::RawExecutorOptions(const ExecutorOptions& options)
    : device_allocator_(options.device_allocator, MemoryKind::kDevice),
      pinned_allocator_(options.pinned_allocator, MemoryKind::kPinned),
      on_report_(PackIfSet(options.on_report)) {
  raw_.device = options.device;
  raw_.client = options.client;
  raw_.trace_path = options.trace_path;
  raw_.checks = options.checks;
  if (options.on_report) raw_.on_report = OnReport;
}

const SE_ExecutorOptions* RawExecutorOptions::Hand() {
  raw_.device_allocator = device_allocator_.Hand();
  raw_.pinned_allocator = pinned_allocator_.Hand();
  raw_.destructor = on_report_.destructor();
  raw_.user_data = on_report_.Hand();
  return &raw_;
}

}  // namespace se::internal
