#ifndef SE_EXAMPLES_HISTOGRAM_REPORT_H_
#define SE_EXAMPLES_HISTOGRAM_REPORT_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "pipeline.h"
#include "se_cpp/executor.h"

namespace histogram {

// The lines about the input; with all_bytes, every count above zero.
std::string FormatCounts(const std::string& name, const Result& result,
                         bool all_bytes);

// Those, between the device and the profile.
std::string FormatReport(const se::DeviceInfo& device, const std::string& name,
                         const Result& result, bool all_bytes);

// A line on standard error, if that is a terminal. It is erased at the end.
class Progress {
 public:
  explicit Progress(std::optional<uint64_t> total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void Update(uint64_t done);

 private:
  const std::optional<uint64_t> total_;
  const bool on_terminal_;
  std::optional<std::chrono::steady_clock::time_point> last_shown_;
};

}  // namespace histogram

#endif  // SE_EXAMPLES_HISTOGRAM_REPORT_H_
