// How a Stream (see stream_cases.h) behaves under light and heavy loads.
#ifndef SE_BENCH_SIDES_LOAD_CASES_H_
#define SE_BENCH_SIDES_LOAD_CASES_H_

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <thread>
#include <vector>

#include "side.h"
#include "stream_cases.h"

namespace se::bench {

inline constexpr uint64_t kSpreadCalls = 160'000;

// One thread deals host functions out to `count` streams.
template <typename Stream>
Figures ManyStreams(uint64_t count) {
  Stream first;  // so that what all streams share is not counted
  CallAndWait(first);
  const MemoryMeter memory;
  const int64_t start = NowNs();
  std::vector<Stream> streams(count);
  const double create_ns = static_cast<double>(NowNs() - start) / count;
  const auto deal = [&](uint64_t each) {
    for (uint64_t i = 0; i < each; ++i) {
      for (Stream& stream : streams) stream.Call();
    }
    for (Stream& stream : streams) stream.Wait();
  };
  deal(1);
  const double bytes = memory.PeakBytes();
  const uint64_t each = std::max<uint64_t>(kSpreadCalls / count, 1);
  return {{"create_ns", create_ns},
          {"bytes", bytes},
          {"ns", TimePerStep(each * count, [&] { deal(each); })}};
}

template <typename Stream>
Figures Submitters(uint64_t threads, uint64_t stream_count) {
  std::vector<Stream> streams(stream_count);
  for (Stream& stream : streams) CallAndWait(stream);
  const MemoryMeter memory;
  const uint64_t each = kSpreadCalls / threads;
  const double ns = TimePerStep(each * threads, [&] {
    OnThreads(threads, [&](uint64_t thread) {
      Stream& stream = streams[thread % stream_count];
      for (uint64_t i = 0; i < each; ++i) stream.Call();
      stream.Wait();
    });
  });
  return {{"ns", ns}, {"bytes", memory.PeakBytes()}};
}

template <typename Stream>
Figures ThreadsOnOneStream(uint64_t threads) {
  return Submitters<Stream>(threads, 1);
}

template <typename Stream>
Figures ThreadsOnOwnStreams(uint64_t threads) {
  return Submitters<Stream>(threads, threads);
}

// Makes `rate` round trips a second for a while, and gives the time of each.
template <typename Stream>
std::vector<int64_t> Pace(Stream& stream, uint64_t rate) {
  const int64_t period = kSecond / static_cast<int64_t>(rate);
  const int64_t end = NowNs() + std::max(2 * kSampleNs, 20 * period);
  std::vector<int64_t> times;
  for (int64_t next = NowNs(); NowNs() < end;) {
    SleepUntil(next += period);
    times.push_back(TimeOnce([&] { CallAndWait(stream); }));
  }
  return times;
}

template <typename Stream>
Figures Paced(uint64_t rate) {
  Stream stream;
  CallAndWait(stream);
  const int64_t start = NowNs(CLOCK_PROCESS_CPUTIME_ID);
  const std::vector<int64_t> times = Pace(stream, rate);
  const auto cpu = static_cast<double>(NowNs(CLOCK_PROCESS_CPUTIME_ID) - start);
  return {{"cpu_ns", cpu / times.size()}, {"p50_ns", Percentile(times, 50)}};
}

// A busy thread on each core, since a spare core would hide any cost to them.
class Neighbours {
 public:
  Neighbours() {
    cpu_set_t allowed;
    Require(sched_getaffinity(0, sizeof(allowed), &allowed) == 0,
            "cannot read the affinity mask");
    for (int core = 0; core < CPU_SETSIZE; ++core) {
      if (CPU_ISSET(core, &allowed)) threads_.emplace_back(KeepBusy, core);
    }
    SleepUntil(NowNs() + kWarmUpNs);
  }

  // Their processor time so far, summed.
  int64_t CpuNs() {
    int64_t sum = 0;
    for (std::jthread& thread : threads_) {
      clockid_t clock = 0;
      pthread_getcpuclockid(thread.native_handle(), &clock);
      sum += NowNs(clock);
    }
    return sum;
  }
  int64_t count() const { return std::ssize(threads_); }

 private:
  static void KeepBusy(const std::stop_token& stop, int core) {
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(core, &only);
    sched_setaffinity(0, sizeof(only), &only);
    while (!stop.stop_requested()) {
    }
  }

  std::vector<std::jthread> threads_;
};

template <typename Stream>
Figures PacedAmongNeighbours(uint64_t rate) {
  Stream stream;
  CallAndWait(stream);
  Neighbours neighbours;
  const int64_t start = NowNs();
  const int64_t cpu_start = neighbours.CpuNs();
  const std::vector<int64_t> times = Pace(stream, rate);
  const auto cpu = static_cast<double>(neighbours.CpuNs() - cpu_start);
  const auto elapsed = static_cast<double>(NowNs() - start);
  return {{"lost_percent", 100 * (neighbours.count() - cpu / elapsed)},
          {"p50_ns", Percentile(times, 50)},
          {"rate", times.size() * (kSecond / elapsed)}};
}

}  // namespace se::bench

#endif  // SE_BENCH_SIDES_LOAD_CASES_H_
