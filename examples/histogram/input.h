#ifndef SE_EXAMPLES_HISTOGRAM_INPUT_H_
#define SE_EXAMPLES_HISTOGRAM_INPUT_H_

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace histogram {

// A file, pipe or device that is read once from front to back.
class Input {
 public:
  // "-" is standard input.
  static absl::StatusOr<Input> Open(const std::string& path);

  // With control characters escaped, so that it is safe to print.
  const std::string& name() const { return name_; }

  // Only a hint, for progress: pipes have none, and files may grow.
  std::optional<uint64_t> size() const { return size_; }

  // Cuts a regular file into count nearly equal parts, and reads only one. The
  // last part goes on to the end, wherever that is. Call it before Read.
  absl::Status KeepPart(uint64_t index, uint64_t count);

  // Fills the buffer unless the input ends first; returns the bytes read.
  absl::StatusOr<size_t> Read(absl::Span<uint8_t> buffer);

 private:
  struct Close {
    void operator()(std::FILE* file) const;
  };

  Input() = default;

  std::string name_;
  std::optional<uint64_t> size_;
  uint64_t left_ = UINT64_MAX;
  std::unique_ptr<std::FILE, Close> file_;
};

}  // namespace histogram

#endif  // SE_EXAMPLES_HISTOGRAM_INPUT_H_
