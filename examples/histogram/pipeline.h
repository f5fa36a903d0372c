#ifndef SE_EXAMPLES_HISTOGRAM_PIPELINE_H_
#define SE_EXAMPLES_HISTOGRAM_PIPELINE_H_

#include <array>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "input.h"
#include "kernels.h"
#include "se_cpp/execution.h"
#include "se_cpp/executor.h"

namespace histogram {

struct Result {
  std::array<uint64_t, kBins> counts = {};
  uint64_t size = 0;
  absl::Duration elapsed;  // reading included
  se::Profile profile = {};
};

// Pushes the input through the device as one tracked execution, in memory that
// does not grow with the input. on_progress gets the bytes read so far.
absl::StatusOr<Result> CountBytes(
    const se::Executor& executor, const se::ExecutionTracker& tracker,
    Input& input, absl::FunctionRef<void(uint64_t)> on_progress);

}  // namespace histogram

#endif  // SE_EXAMPLES_HISTOGRAM_PIPELINE_H_
