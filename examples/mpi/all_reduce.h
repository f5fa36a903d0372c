#ifndef SE_EXAMPLES_MPI_ALL_REDUCE_H_
#define SE_EXAMPLES_MPI_ALL_REDUCE_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "pipeline.h"
#include "se_cpp/device_memory.h"
#include "se_cpp/stream.h"

namespace histogram {

// Sums the counts of all ranks, in stream order: the all-reduce is a host
// function behind the last download, and the caller waits for neither.
class AllReduce final : public Follower {
 public:
  // totals has kBins elements, and no work yet.
  explicit AllReduce(se::PinnedMemory<uint64_t> totals);

  absl::Status AfterChunk(const se::Stream& stream,
                          const se::PinnedMemory<uint32_t>& counts) override;
  absl::Status AfterLastChunk(const se::Stream& stream) override;

  // A rank that fails never enqueues its all-reduce, or has it skipped, and the
  // others would wait in theirs for ever. This takes its place, if it has not
  // run. Either way, no runtime thread calls MPI afterwards.
  void Finish();

  // Of all ranks, once the stream's work has finished on each without error.
  absl::Span<const uint64_t> totals() const { return totals_.span(); }

 private:
  se::PinnedMemory<uint64_t> totals_;
  // Shared with the host function, which may outlive this object.
  std::shared_ptr<std::once_flag> joined_ = std::make_shared<std::once_flag>();
};

}  // namespace histogram

#endif  // SE_EXAMPLES_MPI_ALL_REDUCE_H_
