// The kernels for the host device, where one call does a workgroup's work.
#include <array>
#include <cstring>

#include "kernels.h"
#include "se_cpp/host_kernel.h"

namespace histogram {
namespace {

// In one table, equal bytes in a row would each wait for the increment before.
// So neighbouring bytes go to different tables. The padding keeps one bin's
// counters from lying 4 KiB apart, which processors take for the same address.
constexpr size_t kTables = 8;
using Table = std::array<uint32_t, kBins + 8>;

void Count(const se::Workgroup& at, absl::Span<const uint8_t> all_bytes,
           uint32_t size, absl::Span<uint32_t> partial) {
  const size_t group = at.group[0];
  const auto bytes =
      all_bytes.first(size).subspan(group * kBytesPerGroup, kBytesPerGroup);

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
         uint32_t rows, absl::Span<uint32_t> counts) {
  std::array<uint32_t, kBins> sums = {};
  for (size_t row = 0; row < rows; ++row) {
    for (size_t bin = 0; bin < kBins; ++bin) {
      sums[bin] += partial[row * kBins + bin];
    }
  }
  std::memcpy(counts.data(), sums.data(), sizeof(sums));
}

}  // namespace

absl::StatusOr<se::Module> LoadHostModule(const se::Executor& executor) {
  return executor.LoadHostModule(
      {se::HostKernel<Count>("count"), se::HostKernel<Sum>("sum")});
}

}  // namespace histogram
