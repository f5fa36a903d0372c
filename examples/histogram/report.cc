#include "report.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace histogram {
namespace {

constexpr size_t kCommonest = 5;
constexpr std::chrono::milliseconds kProgressInterval(100);
constexpr const char* kEraseLine = "\r\033[K";

std::string FormatBytes(double bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return absl::StrFormat("%.*f %s", unit == 0 ? 0 : 1, bytes, kUnits[unit]);
}

std::string FormatTime(uint64_t nanoseconds) {
  return absl::StrFormat("%.3f ms", static_cast<double>(nanoseconds) / 1e6);
}

double Share(uint64_t part, uint64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

double EntropyInBits(const Result& result) {
  double entropy = 0;
  for (const uint64_t count : result.counts) {
    if (count == 0) continue;
    const double share = Share(count, result.size);
    entropy -= share * std::log2(share);
  }
  return entropy;
}

// The bytes that occur, the commonest first.
std::vector<size_t> RankBytes(const Result& result) {
  std::vector<size_t> bytes;
  for (size_t byte = 0; byte < kBins; ++byte) {
    if (result.counts[byte] > 0) bytes.push_back(byte);
  }
  std::stable_sort(bytes.begin(), bytes.end(), [&](size_t a, size_t b) {
    return result.counts[a] > result.counts[b];
  });
  return bytes;
}

std::string FormatCommonest(const Result& result, size_t most) {
  std::vector<size_t> bytes = RankBytes(result);
  bytes.resize(std::min(bytes.size(), most));
  std::string text = bytes.empty() ? "commonest:   none\n" : "commonest:\n";
  for (const size_t byte : bytes) {
    const std::string shown = absl::StrCat(
        "'", absl::CHexEscape(std::string(1, static_cast<char>(byte))), "'");
    absl::StrAppendFormat(&text, "  0x%02x %-6s %14d %6.2f%%\n", byte, shown,
                          result.counts[byte],
                          100 * Share(result.counts[byte], result.size));
  }
  return text;
}

std::string FormatProfile(const se::Profile& profile) {
  return absl::StrFormat(
      "profile:\n"
      "  operations:      %d\n"
      "  queued to start: %s\n"
      "  start to end:    %s\n"
      "  compute:         %s\n"
      "  transfer:        %s\n"
      "  bytes moved:     %d\n"
      "  peak temporary:  %d bytes\n",
      profile.operations, FormatTime(profile.start_ns - profile.queued_ns),
      FormatTime(profile.end_ns - profile.start_ns),
      FormatTime(profile.compute_ns), FormatTime(profile.transfer_ns),
      profile.bytes_moved, profile.peak_temporary_bytes);
}

}  // namespace

std::string FormatCounts(const std::string& name, const Result& result,
                         bool all_bytes) {
  const auto size = static_cast<double>(result.size);
  const double seconds = absl::ToDoubleSeconds(result.elapsed);
  return absl::StrFormat(
      "input:       %s\n"
      "size:        %d bytes (%s)\n"
      "lines:       %d\n"
      "entropy:     %.4f bits per byte\n"
      "%s"
      "throughput:  %s/s (%.3f s)\n",
      name, result.size, FormatBytes(size), result.counts['\n'],
      EntropyInBits(result),
      FormatCommonest(result, all_bytes ? kBins : kCommonest),
      FormatBytes(seconds > 0 ? size / seconds : 0), seconds);
}

std::string FormatReport(const se::DeviceInfo& device, const std::string& name,
                         const Result& result, bool all_bytes) {
  return absl::StrFormat(
      "device:      %s (%s)\n%s%s", device.name, device.description,
      FormatCounts(name, result, all_bytes), FormatProfile(result.profile));
}

Progress::Progress(std::optional<uint64_t> total)
    : total_(total), on_terminal_(isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() {
  if (last_shown_.has_value()) std::fputs(kEraseLine, stderr);
}

void Progress::Update(uint64_t done) {
  if (!on_terminal_) return;
  const auto now = std::chrono::steady_clock::now();
  if (last_shown_.has_value() && now - *last_shown_ < kProgressInterval) return;
  last_shown_ = now;

  std::string line =
      absl::StrCat(kEraseLine, "read ", FormatBytes(static_cast<double>(done)));
  if (total_.has_value() && done <= *total_) {
    absl::StrAppendFormat(&line, " of %s (%.0f%%)",
                          FormatBytes(static_cast<double>(*total_)),
                          100 * Share(done, *total_));
  }
  std::fputs(line.c_str(), stderr);
}

}  // namespace histogram
