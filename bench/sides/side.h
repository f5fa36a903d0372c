// What the program of every side is made of: its cases, and instruments.
//
// Each sample has a process of its own. So no side's threads outlive their
// sample, no case inherits another's heap, and cases need not release anything.
#ifndef SE_BENCH_SIDES_SIDE_H_
#define SE_BENCH_SIDES_SIDE_H_

#include <cstdint>
#include <ctime>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace se::bench {

// What one sample found, by the names in se_bench/catalog.py.
using Figures = std::map<std::string, double>;

struct Case {
  Case(const char* key, const std::function<Figures()>& sample)
      : key(key), sample([sample](uint64_t) { return sample(); }) {}
  // For a case that is measured at several points: "streams/1000".
  Case(const char* key, const std::function<Figures(uint64_t point)>& sample)
      : key(key), sample(sample) {}

  std::string key;
  std::function<Figures(uint64_t point)> sample;
};

std::string CompilerVersion();

struct Side {
  std::string (*version)() = CompilerVersion;
  std::vector<Case> cases;
};

// Each side's source defines this, and main.cc serves it.
Side ThisSide();

[[noreturn]] void Fail(const std::string& problem);
inline void Require(bool condition, const char* problem) {
  if (!condition) Fail(problem);
}
const char* RequireVariable(const char* name);

inline constexpr int64_t kMillisecond = 1'000'000;
inline constexpr int64_t kSecond = 1000 * kMillisecond;
inline constexpr int64_t kWarmUpNs = 15 * kMillisecond;
inline constexpr int64_t kSampleNs = 50 * kMillisecond;

int64_t NowNs(clockid_t clock = CLOCK_MONOTONIC);
void SleepUntil(int64_t time_ns);
double Percentile(std::vector<int64_t> values, int percent);

template <typename Work>
int64_t TimeOnce(Work work) {
  const int64_t start = NowNs();
  work();
  return NowNs() - start;
}

// Repeats a batch of steps for a while, to warm up, and then for a while
// longer. Gives the nanoseconds per step of the latter.
double TimePerStep(uint64_t steps, const std::function<void()>& batch);

// Runs work(0) to work(count - 1) on a thread each, starting together.
void OnThreads(uint64_t count, const std::function<void(uint64_t)>& work);

class MemoryMeter {
 public:
  MemoryMeter();
  // How far resident memory has been above what it was at construction.
  double PeakBytes() const;

 private:
  double start_;
};

// Makes the compiler assume that `value` is read and written here.
template <typename T>
void Escape(T& value) {
  asm volatile("" : : "r"(&value) : "memory");
}

}  // namespace se::bench

#endif  // SE_BENCH_SIDES_SIDE_H_
