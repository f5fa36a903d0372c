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

// Puts work of its own behind the pipeline's, on the stream that downloads.
class Follower {
 public:
  virtual ~Follower() = default;

  // counts are a chunk's for the work that this enqueues, and no longer.
  virtual absl::Status AfterChunk(const se::Stream& stream,
                                  const se::PinnedMemory<uint32_t>& counts) = 0;
  virtual absl::Status AfterLastChunk(const se::Stream& stream) = 0;
};

// Pushes the input through the device as one tracked execution, in memory that
// does not grow with the input. on_progress gets the bytes read so far.
absl::StatusOr<Result> CountBytes(const se::Executor& executor,
                                  const se::ExecutionTracker& tracker,
                                  Input& input,
                                  absl::FunctionRef<void(uint64_t)> on_progress,
                                  Follower* follower = nullptr);

}  // namespace histogram

#endif  // SE_EXAMPLES_HISTOGRAM_PIPELINE_H_
