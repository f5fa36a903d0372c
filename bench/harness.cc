#include "harness.h"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

namespace se::bench {
namespace {

class RatioReporter final : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& context) override {
    PrintBasicContext(&GetErrorStream(), context);
    return true;
  }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration) continue;
      const std::string& name = run.run_name.function_name;
      const size_t slash = name.rfind('/');
      times_[name.substr(0, slash)][name.substr(slash + 1)].push_back(
          run.real_accumulated_time * 1e9 /
          static_cast<double>(run.iterations));
    }
  }

  void Finalize() override {
    std::printf("%-22s %-12s %12s %26s %9s\n", "case", "side", "median ns",
                "range", "x ours");
    for (auto& [name, sides] : times_) {
      for (auto& [side, times] : sides) std::sort(times.begin(), times.end());
      const auto ours = sides.find("ours");
      for (const auto& [side, times] : sides) {
        std::printf("%-22s %-12s %12.1f %12.1f - %11.1f", name.c_str(),
                    side.c_str(), Median(times), times.front(), times.back());
        if (ours != sides.end()) {
          std::printf(" %9.2f", Median(times) / Median(ours->second));
        }
        std::printf("\n");
      }
    }
  }

 private:
  static double Median(const std::vector<double>& sorted) {
    return sorted[sorted.size() / 2];
  }

  std::map<std::string, std::map<std::string, std::vector<double>>> times_;
};

}  // namespace

int Main(int argc, char** argv) {
  std::string defaults[] = {"--benchmark_repetitions=7",
                            "--benchmark_enable_random_interleaving=true"};
  std::vector<char*> args = {argv[0], defaults[0].data(), defaults[1].data()};
  args.insert(args.end(), argv + 1, argv + argc);
  int count = static_cast<int>(args.size());
  benchmark::Initialize(&count, args.data());
  if (benchmark::ReportUnrecognizedArguments(count, args.data())) return 1;
  RatioReporter reporter;
  benchmark::RunSpecifiedBenchmarks(&reporter);
  benchmark::Shutdown();
  return 0;
}

}  // namespace se::bench
