// Running a kernel's workgroups.
#ifndef SE_DRIVERS_HOST_LAUNCH_H_
#define SE_DRIVERS_HOST_LAUNCH_H_

#include <cstdint>

#include "absl/types/span.h"
#include "module.h"
#include "se_c_api.h"

namespace se::host {

// Each thread keeps the most local memory that it has needed.
inline constexpr uint64_t kMaxLocalMemory = uint64_t{4} << 20;

// Returns when all workgroups have run. If some fail, the error is that of the
// first in the grid's order, whatever the timing; later ones may be skipped.
SE_Code RunKernel(const SE_DriverParams& runtime, const Kernel& kernel,
                  const SE_LaunchDims& dims,
                  absl::Span<const SE_DriverArg> args, SE_Error* error);

}  // namespace se::host

#endif  // SE_DRIVERS_HOST_LAUNCH_H_
