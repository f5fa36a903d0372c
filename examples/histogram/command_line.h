#ifndef SE_EXAMPLES_HISTOGRAM_COMMAND_LINE_H_
#define SE_EXAMPLES_HISTOGRAM_COMMAND_LINE_H_

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace histogram {

struct Arguments {
  std::optional<std::string> path;
  bool all_bytes = false;
  bool help = false;
};

// [--all] [--help] [--] [FILE]
absl::StatusOr<Arguments> Parse(absl::Span<char* const> words);

// Writes to standard output, and flushes it.
absl::Status Print(const std::string& text);

}  // namespace histogram

#endif  // SE_EXAMPLES_HISTOGRAM_COMMAND_LINE_H_
