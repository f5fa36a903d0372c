#include "side.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <latch>
#include <thread>

namespace se::bench {
namespace {

double StatusBytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    double kibibytes = 0;
    if (word == field && status >> kibibytes) return kibibytes * 1024;
  }
  Fail("/proc/self/status has no " + field);
}

double RepeatFor(int64_t duration_ns, const std::function<void()>& batch) {
  const int64_t start = NowNs();
  for (double batches = 1;; ++batches) {
    batch();
    const int64_t elapsed = NowNs() - start;
    if (elapsed >= duration_ns) return static_cast<double>(elapsed) / batches;
  }
}

}  // namespace

std::string CompilerVersion() {
#if defined(__clang__)
  return __VERSION__;
#else
  return "g++ " __VERSION__;
#endif
}

void Fail(const std::string& problem) {
  std::fprintf(stderr, "%s: %s\n", program_invocation_short_name,
               problem.c_str());
  _exit(1);
}

const char* RequireVariable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) Fail(std::string("this case needs ") + name);
  return value;
}

int64_t NowNs(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

void SleepUntil(int64_t time_ns) {
  const timespec time = {time_ns / kSecond, time_ns % kSecond};
  while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, nullptr) ==
         EINTR) {
  }
}

double Percentile(std::vector<int64_t> values, int percent) {
  const auto place = values.begin() + std::ssize(values) * percent / 100;
  std::nth_element(values.begin(), place, values.end());
  return static_cast<double>(*place);
}

double TimePerStep(uint64_t steps, const std::function<void()>& batch) {
  RepeatFor(kWarmUpNs, batch);
  return RepeatFor(kSampleNs, batch) / static_cast<double>(steps);
}

void OnThreads(uint64_t count, const std::function<void(uint64_t)>& work) {
  std::latch ready(static_cast<ptrdiff_t>(count));
  std::vector<std::jthread> threads;
  for (uint64_t index = 0; index < count; ++index) {
    threads.emplace_back([&, index] {
      ready.arrive_and_wait();
      work(index);
    });
  }
}

MemoryMeter::MemoryMeter() : start_(StatusBytes("VmRSS:")) {}

double MemoryMeter::PeakBytes() const { return StatusBytes("VmHWM:") - start_; }

}  // namespace se::bench
