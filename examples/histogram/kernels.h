#ifndef SE_EXAMPLES_HISTOGRAM_KERNELS_H_
#define SE_EXAMPLES_HISTOGRAM_KERNELS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "se_cpp/executor.h"
#include "se_cpp/kernel.h"
#include "se_cpp/module.h"
#include "shape.h"

namespace histogram {

struct Kernels {
  // (bytes, size, partial): workgroup g counts the g-th kBytesPerGroup bytes
  // into row g of partial. With a row each, workgroups share no counter.
  using Count = se::TypedKernel<se::DeviceSlice<const uint8_t>, uint32_t,
                                se::DeviceSlice<uint32_t>>;
  // (partial, rows, counts): one workgroup sums the rows.
  using Sum = se::TypedKernel<se::DeviceSlice<const uint32_t>, uint32_t,
                              se::DeviceSlice<uint32_t>>;

  Count count;
  Sum sum;
  uint32_t group_items = 1;  // to launch both with
};

// Takes the first of the modules below that is in a format of the device.
// UNIMPLEMENTED: there is none.
absl::StatusOr<Kernels> LoadKernels(const se::Executor& executor);

// Each has the kernels "count" and "sum".
absl::StatusOr<se::Module> LoadHostModule(const se::Executor& executor);
absl::StatusOr<se::Module> LoadOpenClModule(const se::Executor& executor);

}  // namespace histogram

#endif  // SE_EXAMPLES_HISTOGRAM_KERNELS_H_
