// Allocation traces: CSV with the columns lower, upper and size, in which each
// row is a block of `size` bytes that lives over [lower, upper).
#ifndef SE_BENCH_TRACE_FILE_H_
#define SE_BENCH_TRACE_FILE_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace se::bench {

inline constexpr uint64_t kTraceGranule = 256;
// Of one block, and of all that live at once.
inline constexpr uint64_t kMaxTraceBytes = uint64_t{1} << 44;

struct Trace {
  struct Step {
    size_t block;   // from 0, in the file's order
    uint64_t size;  // rounded up to the granule; 0 frees the block
  };

  // By time. At equal times frees come first, then the file's order counts.
  std::vector<Step> steps;
  size_t block_count = 0;
  uint64_t peak_bytes = 0;
};

absl::StatusOr<Trace> ParseTrace(absl::string_view text);
absl::StatusOr<Trace> ReadTrace(const std::string& path);

}  // namespace se::bench

#endif  // SE_BENCH_TRACE_FILE_H_
