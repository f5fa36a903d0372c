#include "trace_file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace se::bench {
namespace {

constexpr std::array<const char*, 3> kColumns = {"lower", "upper", "size"};

struct TimedStep {
  uint64_t time;
  Trace::Step step;
};

// In lower case, without quotes or the spaces around them.
std::vector<std::string> SplitFields(absl::string_view line) {
  std::vector<std::string> fields(1);
  bool quoted = false;
  for (const char c : line) {
    if (c == '"') {
      quoted = !quoted;
    } else if (c == ',' && !quoted) {
      fields.emplace_back();
    } else {
      fields.back() += absl::ascii_tolower(c);
    }
  }
  for (std::string& field : fields) absl::StripAsciiWhitespace(&field);
  return fields;
}

class RowReader {
 public:
  // The first row is the header.
  absl::Status Read(const std::vector<std::string>& fields) {
    return width_ == 0 ? ReadHeader(fields) : ReadBlock(fields);
  }

  std::vector<TimedStep> TakeSteps() { return std::move(steps_); }

 private:
  absl::Status ReadHeader(const std::vector<std::string>& fields) {
    width_ = fields.size();
    for (size_t i = 0; i < kColumns.size(); ++i) {
      places_[i] =
          std::find(fields.begin(), fields.end(), kColumns[i]) - fields.begin();
      if (places_[i] == width_) {
        return absl::InvalidArgumentError(
            absl::StrCat("the header has no column \"", kColumns[i],
                         "\"; expected id,lower,upper,size"));
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReadBlock(const std::vector<std::string>& fields) {
    if (fields.size() != width_) {
      return absl::InvalidArgumentError(
          absl::StrCat(fields.size(), " fields, but the header has ", width_));
    }
    std::array<uint64_t, kColumns.size()> values{};
    for (size_t i = 0; i < kColumns.size(); ++i) {
      const std::string& field = fields[places_[i]];
      if (!absl::SimpleAtoi(field, &values[i])) {
        return absl::InvalidArgumentError(
            absl::StrCat(kColumns[i], " \"", absl::CEscape(field.substr(0, 40)),
                         "\" is not a whole number from 0 to 2^64 - 1"));
      }
    }
    const auto [lower, upper, size] = values;
    if (upper < lower) {
      return absl::InvalidArgumentError(
          absl::StrCat("upper ", upper, " is before lower ", lower));
    }
    if (size > kMaxTraceBytes) {
      return absl::InvalidArgumentError(absl::StrCat(
          "size ", size, " is above the limit of ", kMaxTraceBytes));
    }
    if (size == 0 || lower == upper) return absl::OkStatus();
    const size_t block = steps_.size() / 2;
    const uint64_t granules = (size + kTraceGranule - 1) / kTraceGranule;
    steps_.push_back({lower, {block, granules * kTraceGranule}});
    steps_.push_back({upper, {block, 0}});
    return absl::OkStatus();
  }

  size_t width_ = 0;
  std::array<size_t, kColumns.size()> places_{};
  std::vector<TimedStep> steps_;
};

absl::StatusOr<Trace> Order(std::vector<TimedStep> steps) {
  if (steps.empty()) return absl::InvalidArgumentError("it holds no block");
  std::stable_sort(steps.begin(), steps.end(),
                   [](const TimedStep& a, const TimedStep& b) {
                     return std::pair(a.time, a.step.size != 0) <
                            std::pair(b.time, b.step.size != 0);
                   });
  Trace trace;
  trace.block_count = steps.size() / 2;
  std::vector<uint64_t> sizes(trace.block_count);
  uint64_t live = 0;
  for (const auto& [time, step] : steps) {
    live += step.size - std::exchange(sizes[step.block], step.size);
    if (live > kMaxTraceBytes) {
      return absl::InvalidArgumentError(absl::StrCat(
          "more than ", kMaxTraceBytes, " bytes are live at time ", time));
    }
    trace.peak_bytes = std::max(trace.peak_bytes, live);
    trace.steps.push_back(step);
  }
  return trace;
}

}  // namespace

absl::StatusOr<Trace> ParseTrace(absl::string_view text) {
  absl::ConsumePrefix(&text, "\xEF\xBB\xBF");
  RowReader reader;
  size_t number = 0;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    if (absl::StripAsciiWhitespace(line).empty()) continue;
    if (const absl::Status status = reader.Read(SplitFields(line));
        !status.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat("line ", number, ": ", status.message()));
    }
  }
  return Order(reader.TakeSteps());
}

absl::StatusOr<Trace> ReadTrace(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(
      std::fopen(path.c_str(), "rb"), std::fclose);
  if (file == nullptr) return absl::NotFoundError(std::strerror(errno));
  std::string text;
  std::array<char, 65536> chunk;
  while (const size_t size =
             std::fread(chunk.data(), 1, chunk.size(), file.get())) {
    text.append(chunk.data(), size);
  }
  if (std::ferror(file.get()) != 0) {
    return absl::DataLossError(std::strerror(errno));
  }
  return ParseTrace(text);
}

}  // namespace se::bench
