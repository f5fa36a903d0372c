#include "kernels.h"

#include <array>
#include <cstring>

#include "absl/strings/str_format.h"
#include "se_cpp/host_kernel.h"
#include "se_cpp/macros.h"

namespace histogram {
namespace {

// In one table, equal bytes in a row would each wait for the increment before.
// So neighbouring bytes go to different tables. The padding keeps one bin's
// counters from lying 4 KiB apart, which processors take for the same address.
constexpr size_t kTables = 8;
using Table = std::array<uint32_t, kBins + 8>;

void Count(const se::Workgroup& at, absl::Span<const uint8_t> all_bytes,
           absl::Span<uint32_t> partial) {
  const size_t group = at.group[0];
  const auto bytes = all_bytes.subspan(group * kBytesPerGroup, kBytesPerGroup);

  std::array<Table, kTables> tables = {};
  size_t next = 0;
  for (; next + kTables <= bytes.size(); next += kTables) {
    uint64_t word = 0;
    static_assert(sizeof(word) == kTables);
    std::memcpy(&word, &bytes[next], sizeof(word));
    for (size_t i = 0; i < kTables; ++i) ++tables[i][(word >> (8 * i)) & 0xff];
  }
  for (const uint8_t byte : bytes.subspan(next)) ++tables[0][byte];

  for (size_t bin = 0; bin < kBins; ++bin) {
    uint32_t count = 0;
    for (const Table& table : tables) count += table[bin];
    partial[group * kBins + bin] = count;
  }
}

void Sum(const se::Workgroup& /*at*/, absl::Span<const uint32_t> partial,
         absl::Span<uint32_t> counts) {
  std::array<uint32_t, kBins> sums = {};
  for (size_t row = 0; row < partial.size(); row += kBins) {
    for (size_t bin = 0; bin < kBins; ++bin) sums[bin] += partial[row + bin];
  }
  std::memcpy(counts.data(), sums.data(), sizeof(sums));
}

}  // namespace

absl::StatusOr<Kernels> LoadKernels(const se::Executor& executor) {
  SE_ASSIGN_OR_RETURN(const se::DeviceInfo device, executor.Describe());
  if (!se::HasModuleFormat(device, SE_FORMAT_HOST_TABLE)) {
    return absl::UnimplementedError(absl::StrFormat(
        "device %s cannot run this program's kernels: they are in the format "
        "%s, and it takes %s; try SE_DEVICE=host:0",
        device.name, SE_FORMAT_HOST_TABLE,
        *device.module_formats == '\0' ? "none" : device.module_formats));
  }
  SE_ASSIGN_OR_RETURN(const se::Module module,
                      executor.LoadHostModule({se::HostKernel<Count>("count"),
                                               se::HostKernel<Sum>("sum")}));
  Kernels kernels;
  SE_ASSIGN_OR_RETURN(kernels.count, module.GetKernel<Kernels::Count>("count"));
  SE_ASSIGN_OR_RETURN(kernels.sum, module.GetKernel<Kernels::Sum>("sum"));
  return kernels;
}

}  // namespace histogram
