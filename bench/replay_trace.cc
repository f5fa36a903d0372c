// Finds the smallest cap under which the pool can replay a trace.
#include <sys/mman.h>

#include <cinttypes>
#include <cstdio>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "api.h"
#include "trace_file.h"

namespace se::bench {
namespace {

constexpr char kUsage[] = R"(Usage: replay_trace FILE...

Each FILE is CSV with the header id,lower,upper,size; a row is a block of size
bytes that lives over [lower, upper). Prints, as multiples of the peak of live
bytes, the smallest cap under which a pool with default settings places all
blocks on the device that SE_DEVICE names; what it reserves with no cap; and the
smallest fixed arena that would do without virtual memory. No block is touched.
)";

// A larger cap can fail where a smaller one fits, so sizes are not bisected
// but tried upwards, in steps of 0.2% of the peak.
constexpr uint64_t kStepsPerPeak = 500;
constexpr uint64_t kMaxPeaks = 4;

absl::Status ToStatus(SE_Status* status) {
  absl::Status result(static_cast<absl::StatusCode>(Api().Status_Code(status)),
                      Api().Status_Message(status));
  Api().Status_Release(status);
  return result;
}

SE_Code Reserve(void*, uint64_t size, uint64_t, void** region,
                SE_Error* error) {
  *region = mmap(nullptr, size, PROT_NONE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (*region != MAP_FAILED) return SE_OK;
  std::snprintf(error->message, error->message_capacity,
                "the system has no such range of addresses");
  return SE_UNAVAILABLE;
}

enum class Layout { kDefault, kArena };

// The peak of reserved bytes. A `cap` of 0 is none.
absl::StatusOr<uint64_t> Replay(SE_Executor* executor, const Trace& trace,
                                Layout layout, uint64_t cap) {
  const SE_ExecutorApiFn& api = Api();
  SE_AllocatorOptions options{};
  options.struct_size = sizeof(options);
  options.limit = cap;
  if (layout == Layout::kArena) {
    options.region_size = cap;
    options.source_allocate = Reserve;
    options.source_free = [](void*, void* at, uint64_t size) {
      munmap(at, size);
    };
  }
  SE_Allocator* allocator = nullptr;
  if (SE_Status* failure =
          api.Allocator_Create(executor, &options, &allocator)) {
    return ToStatus(failure);
  }

  std::vector<SE_DeviceMemoryBase> blocks(trace.block_count);
  const absl::Cleanup release = [&] {
    for (const SE_DeviceMemoryBase& block : blocks) {
      if (block.opaque != nullptr) api.Status_Release(api.Memory_Free(&block));
    }
    api.Status_Release(api.Allocator_Trim(allocator, 0, nullptr));
    api.Status_Release(api.Handle_Release(allocator));
  };
  for (const auto& [index, size] : trace.steps) {
    SE_DeviceMemoryBase& block = blocks[index];
    if (SE_Status* failure =
            size != 0 ? api.Allocator_Allocate(allocator, size, nullptr, &block)
                      : api.Memory_Free(&block)) {
      return ToStatus(failure);
    }
    if (size == 0) block = {};
  }
  SE_AllocatorStats stats{};
  stats.struct_size = sizeof(stats);
  if (SE_Status* failure = api.Allocator_GetStats(allocator, &stats)) {
    return ToStatus(failure);
  }
  return stats.peak_bytes_reserved;
}

absl::StatusOr<uint64_t> SmallestCap(SE_Executor* executor, const Trace& trace,
                                     Layout layout) {
  const uint64_t granules = trace.peak_bytes / kTraceGranule;
  for (uint64_t step = kStepsPerPeak; step <= kMaxPeaks * kStepsPerPeak;
       ++step) {
    const uint64_t cap = granules * step / kStepsPerPeak * kTraceGranule;
    const absl::Status status = Replay(executor, trace, layout, cap).status();
    if (status.ok()) return cap;
    if (!absl::IsResourceExhausted(status)) return status;
  }
  return absl::ResourceExhaustedError(
      absl::StrCat("no cap of up to ", kMaxPeaks, " times the peak fits"));
}

absl::Status Report(SE_Executor* executor, SE_Executor* host,
                    const std::string& path) {
  const absl::StatusOr<Trace> trace = ReadTrace(path);
  if (!trace.ok()) return trace.status();
  const auto cap = SmallestCap(executor, *trace, Layout::kDefault);
  if (!cap.ok()) return cap.status();
  const auto arena = SmallestCap(host, *trace, Layout::kArena);
  if (!arena.ok()) return arena.status();
  const auto grown = Replay(executor, *trace, Layout::kDefault, 0);
  if (!grown.ok()) return grown.status();
  const auto ratio = [&](uint64_t bytes) {
    return static_cast<double>(bytes) / static_cast<double>(trace->peak_bytes);
  };
  std::printf(
      "%s: %zu blocks, peak %" PRIu64
      " bytes, smallest cap %.3f, with no cap %.3f, smallest arena %.3f\n",
      path.c_str(), trace->block_count, trace->peak_bytes, ratio(*cap),
      ratio(*grown), ratio(*arena));
  return absl::OkStatus();
}

bool Succeeded(const std::string& subject, const absl::Status& status) {
  if (status.ok()) return true;
  std::fprintf(stderr, "replay_trace: %s: %s\n", subject.c_str(),
               std::string(status.message()).c_str());
  return false;
}

int ReportAll(const std::vector<std::string>& paths) {
  if (paths.empty() || paths[0] == "--help") {
    std::fputs(kUsage, paths.empty() ? stderr : stdout);
    return paths.empty() ? 2 : 0;
  }
  SE_ExecutorOptions options{};
  options.struct_size = sizeof(options);
  options.device = "host:0";
  SE_Executor* host = nullptr;
  SE_Executor* executor = nullptr;
  if (!Succeeded("the host", ToStatus(Api().Executor_Open(&options, &host))) ||
      !Succeeded("the device",
                 ToStatus(Api().Executor_Open(nullptr, &executor)))) {
    return 1;
  }
  bool ok = true;
  for (const std::string& path : paths) {
    ok = Succeeded(path, Report(executor, host, path)) && ok;
  }
  Api().Status_Release(Api().Handle_Release(executor));
  Api().Status_Release(Api().Handle_Release(host));
  return ok ? 0 : 1;
}

}  // namespace
}  // namespace se::bench

int main(int argc, char** argv) {
  return se::bench::ReportAll({argv + 1, argv + argc});
}
