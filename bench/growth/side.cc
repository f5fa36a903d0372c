// The side of scripts/bench --growth. A request is "CASE.VARIANT.MODE/FACTOR",
// such as "buffers.direct.shuffled.checks/10" for ten times the case's n.
#include "sides/side.h"

#include <chrono>
#include <fstream>
#include <future>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "growth/cases.h"

namespace se::bench {
namespace {

// A sample that gets this far is cut short, and says so.
constexpr double kMaxNs = 5.0 * kSecond;
constexpr double kMaxBytes = 2e9;

void Run(const GrowthCase& growth, Scene& scene) {
  growth.run(scene);
  scene.Finish();
  Require((scene.findings > 0) ==
              (scene.variant.checks && (growth.traits & kRacy) != 0),
          "the checks found what is not there, or missed what is");
}

// The scenes stay until the process ends, as a sample that is cut short needs.
Figures Sample(const GrowthCase& growth, const Variant& variant,
               uint64_t factor) {
  // Spinning is waiting, not work, and how much of it there is varies widely.
  Check(Api().Runtime_Set("SE_SPIN", "off"));
  // What is paid once, such as starting threads, would flatter the ratio.
  Run(growth, *std::make_unique<Scene>(variant, 20).release());
  // There, each guard costs calls that wait for the device.
  const size_t n = variant.opencl && variant.checks ? growth.n / 5 : growth.n;
  Scene& scene = *std::make_unique<Scene>(variant, n * factor).release();

  std::ofstream("/proc/self/clear_refs") << "5";  // resets the peak
  const MemoryMeter memory;
  const int64_t start = NowNs(CLOCK_PROCESS_CPUTIME_ID);
  std::packaged_task<void()> task([&] { Run(growth, scene); });
  const std::future<void> done = task.get_future();
  std::thread(std::move(task)).detach();
  for (;;) {
    const bool finished = done.wait_for(std::chrono::milliseconds(250)) ==
                          std::future_status::ready;
    const auto ns =
        static_cast<double>(NowNs(CLOCK_PROCESS_CPUTIME_ID) - start);
    const double bytes = memory.PeakBytes();
    if (finished || ns > kMaxNs || bytes > kMaxBytes) {
      return {{"n", static_cast<double>(n)},
              {"ns", ns},
              {"bytes", bytes},
              {"cut_short", finished ? 0 : 1}};
    }
  }
}

std::vector<std::pair<std::string, Variant>> VariantsOf(uint32_t traits) {
  std::vector<std::pair<std::string, Variant>> variants = {{"", {}}};
  if ((traits & kDirect) != 0) {
    variants.push_back({".direct", {.strategy = SE_STRATEGY_DIRECT}});
  }
  if ((traits & kOrders) != 0) {
    for (auto [name, variant] : std::vector(variants)) {
      variant.order = Order::kBackwards;
      variants.emplace_back(name + ".backwards", variant);
      variant.order = Order::kShuffled;
      variants.emplace_back(name + ".shuffled", variant);
    }
  }
  if ((traits & kOpenCl) != 0) {
    variants.push_back({".opencl", {.opencl = true}});
  }
  return variants;
}

}  // namespace

Side ThisSide() {
  Side side;
  for (const auto& table : {Collections(), Histories()}) {
    for (const GrowthCase& growth : table) {
      for (auto [name, variant] : VariantsOf(growth.traits)) {
        for (const std::string mode : {"plain", "checks", "timeline"}) {
          variant.checks = mode == "checks";
          variant.timeline = mode == "timeline";
          side.cases.emplace_back((growth.name + name + "." + mode).c_str(),
                                  [growth, variant = variant](uint64_t factor) {
                                    return Sample(growth, variant, factor);
                                  });
        }
      }
    }
  }
  return side;
}

}  // namespace se::bench
