// Counts the bytes of a file on a device.

#include <cstdint>
#include <cstdio>

#include "absl/strings/str_format.h"
#include "command_line.h"
#include "input.h"
#include "pipeline.h"
#include "report.h"
#include "se_cpp/se.h"

namespace histogram {
namespace {

constexpr const char* kUsage = R"(usage: histogram [--all] [--] [FILE]

Counts the bytes of FILE on the device that SE_DEVICE names (default host:0).
FILE may be a pipe, or - for standard input. Without it, the runtime library's
own file is counted.

  --all   list every byte that occurs, not only the commonest
  --help  print this text
)";

absl::StatusOr<Result> CountWithProgress(const se::Runtime& runtime,
                                         const se::Executor& executor,
                                         Input& input) {
  SE_ASSIGN_OR_RETURN(const auto tracker, runtime.CreateTracker());
  Progress progress(input.size());
  return CountBytes(executor, tracker, input,
                    [&](uint64_t done) { progress.Update(done); });
}

absl::Status Run(const Arguments& arguments) {
  if (arguments.help) return Print(kUsage);
  SE_ASSIGN_OR_RETURN(const se::Runtime runtime, se::Runtime::Load());
  SE_ASSIGN_OR_RETURN(Input input,
                      Input::Open(arguments.path.value_or(runtime.path())));
  SE_ASSIGN_OR_RETURN(const se::Executor executor, runtime.Open());
  SE_ASSIGN_OR_RETURN(const se::DeviceInfo device, executor.Describe());
  SE_ASSIGN_OR_RETURN(const Result result,
                      CountWithProgress(runtime, executor, input));
  SE_RETURN_IF_ERROR(
      Print(FormatReport(device, input.name(), result, arguments.all_bytes)));
  return executor.FlushTrace();
}

}  // namespace
}  // namespace histogram

int main(int argc, char** argv) {
  const auto arguments =
      histogram::Parse(absl::MakeSpan(argv + 1, argv + argc));
  if (!arguments.ok()) {
    absl::FPrintF(stderr, "histogram: %s\n\n%s", arguments.status().message(),
                  histogram::kUsage);
    return 2;
  }
  const absl::Status status = histogram::Run(*arguments);
  if (status.ok()) return 0;
  absl::FPrintF(stderr, "histogram: %s\n", status.message());
  return 1;
}
