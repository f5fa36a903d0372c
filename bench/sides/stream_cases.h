// The cases for anything that runs work in order. A side gives them a class:
//
//   class Stream {
//     void Call();             // enqueues an empty host function
//     void Hop(Stream& next);  // Call, and next waits for that
//     void Wait();             // for all so far
//     Buffer Allocate(size_t size, char fill);
//     void Copy(const Buffer& to, const Buffer& from);  // enqueues
//     char LastByte(const Buffer& buffer);
//   };
#ifndef SE_BENCH_SIDES_STREAM_CASES_H_
#define SE_BENCH_SIDES_STREAM_CASES_H_

#include <cstdlib>
#include <cstring>
#include <span>
#include <vector>

#include "side.h"

namespace se::bench {

// The memory half of a Stream that has no buffers of its own.
struct PlainBuffers {
  using Buffer = std::span<char>;

  static Buffer Allocate(size_t size, char fill) {
    void* bytes = std::aligned_alloc(64, size);
    Require(bytes != nullptr, "out of memory");
    return {static_cast<char*>(std::memset(bytes, fill, size)), size};
  }
  static char LastByte(const Buffer& buffer) { return buffer.back(); }
};

template <typename Stream>
void CallAndWait(Stream& stream) {
  stream.Call();
  stream.Wait();
}

template <typename Stream, int kQueued = 1'000'000>
Figures Enqueue() {
  Stream stream;
  return {{"ns", TimePerStep(kQueued, [&] {
             for (int i = 0; i < kQueued; ++i) stream.Call();
             stream.Wait();
           })}};
}

template <typename Stream>
Figures RoundTrip() {
  constexpr int kTrips = 200;
  Stream stream;
  return {{"ns", TimePerStep(kTrips, [&] {
             for (int i = 0; i < kTrips; ++i) CallAndWait(stream);
           })}};
}

template <typename Stream>
Figures RoundTripIdle() {
  Stream stream;
  CallAndWait(stream);
  std::vector<int64_t> times(41);
  for (int64_t& time : times) {
    SleepUntil(NowNs() + 2 * kMillisecond);
    time = TimeOnce([&] { CallAndWait(stream); });
  }
  return {{"ns", Percentile(times, 50)}};
}

// Each time includes one reading of the clock.
template <typename Stream>
Figures RoundTripTail() {
  Stream stream;
  for (const int64_t end = NowNs() + kWarmUpNs; NowNs() < end;) {
    CallAndWait(stream);
  }
  std::vector<int64_t> times;
  for (const int64_t end = NowNs() + kSampleNs;
       times.size() < 2000 || NowNs() < end;) {
    times.push_back(TimeOnce([&] { CallAndWait(stream); }));
  }
  return {{"p50_ns", Percentile(times, 50)}, {"p99_ns", Percentile(times, 99)}};
}

inline constexpr int kHops = 10'000;

template <typename Stream, int kQueued = kHops>
Figures EventHop() {
  Stream ping;
  Stream pong;
  return {{"ns", TimePerStep(kQueued, [&] {
             for (int i = 0; i < kQueued / 2; ++i) {
               ping.Hop(pong);
               pong.Hop(ping);
             }
             ping.Wait();
             pong.Wait();
           })}};
}

template <typename Stream>
Figures QueuedCopies(size_t size, int queued) {
  Stream stream;
  const auto from = stream.Allocate(size, 1);
  const auto to = stream.Allocate(size, 0);
  const double ns = TimePerStep(queued, [&] {
    for (int i = 0; i < queued; ++i) stream.Copy(to, from);
    stream.Wait();
  });
  Require(stream.LastByte(to) == 1, "the copy did not arrive");
  return {{"ns", ns}};
}

template <typename Stream, int kQueued = 100'000>
Figures Copy4k() {
  return QueuedCopies<Stream>(4 << 10, kQueued);
}

template <typename Stream>
Figures Copy64m() {
  return QueuedCopies<Stream>(64 << 20, 2);
}

}  // namespace se::bench

#endif  // SE_BENCH_SIDES_STREAM_CASES_H_
