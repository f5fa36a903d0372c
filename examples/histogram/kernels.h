#ifndef SE_EXAMPLES_HISTOGRAM_KERNELS_H_
#define SE_EXAMPLES_HISTOGRAM_KERNELS_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "se_cpp/executor.h"
#include "se_cpp/kernel.h"

namespace histogram {

inline constexpr size_t kBins = 256;

// Large enough that clearing and summing its tables costs a workgroup little.
inline constexpr size_t kBytesPerGroup = size_t{128} << 10;

struct Kernels {
  // (bytes, partial): workgroup g counts the g-th kBytesPerGroup bytes into row
  // g of partial. A row each means that workgroups need no atomics.
  using Count = se::TypedKernel<se::DeviceSlice<const uint8_t>,
                                se::DeviceSlice<uint32_t>>;
  // (partial, counts): one workgroup sums the rows.
  using Sum = se::TypedKernel<se::DeviceSlice<const uint32_t>,
                              se::DeviceSlice<uint32_t>>;

  Count count;
  Sum sum;
};

// UNIMPLEMENTED: the device takes no format that the kernels are written in.
absl::StatusOr<Kernels> LoadKernels(const se::Executor& executor);

}  // namespace histogram

#endif  // SE_EXAMPLES_HISTOGRAM_KERNELS_H_
