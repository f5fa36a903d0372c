// The cases for allocators. A side gives them a class:
//
//   class Heap {
//     using Block = ...;
//     void Allocate(size_t size, Block& block);
//     void Free(const Block& block);
//   };
//
// A step is one allocation and one free. No block is ever touched.
#ifndef SE_BENCH_SIDES_ALLOCATOR_CASES_H_
#define SE_BENCH_SIDES_ALLOCATOR_CASES_H_

#include <atomic>
#include <random>
#include <vector>

#include "side.h"

namespace se::bench {

inline constexpr int kPairs = 2000;

template <typename Heap>
void AllocateAndFree(Heap& heap, size_t size) {
  for (int i = 0; i < kPairs; ++i) {
    typename Heap::Block block;
    heap.Allocate(size, block);
    heap.Free(block);
  }
}

template <typename Heap>
Figures AllocOfSize(uint64_t size) {
  Heap heap;
  return {{"ns", TimePerStep(kPairs, [&] { AllocateAndFree(heap, size); })}};
}

template <typename Heap>
Figures Alloc() {
  return AllocOfSize<Heap>(4096);
}

// The time that a step takes one of the threads. The steps of both count, so
// that a lock gains nothing by starving one.
template <typename Heap>
Figures AllocOnTwoThreads() {
  Heap heap;
  const int64_t start = NowNs() + kWarmUpNs;
  std::atomic<int64_t> steps = 0;
  std::atomic<int64_t> elapsed = 0;
  OnThreads(2, [&](uint64_t) {
    while (NowNs() < start) AllocateAndFree(heap, 4096);
    elapsed += TimeOnce([&] {
      do {
        AllocateAndFree(heap, 4096);
        steps += kPairs;
      } while (NowNs() < start + kSampleNs);
    });
  });
  return {{"ns", static_cast<double>(elapsed) / static_cast<double>(steps)}};
}

// Keeps `live` blocks, and replaces a random one with one of a random size.
// Every side gets the same sequence.
template <typename Heap>
Figures Churn(uint32_t live, uint32_t max_size) {
  constexpr size_t kWarmUpSteps = 100'000;  // until holes have formed
  constexpr size_t kTimedSteps = 200'000;
  struct Step {
    uint32_t place;
    uint32_t size;
  };
  std::mt19937 random(1);
  std::uniform_int_distribution<uint32_t> places(0, live - 1);
  std::uniform_int_distribution<uint32_t> sizes(256, max_size);
  std::vector<Step> steps(kWarmUpSteps + kTimedSteps);
  for (Step& step : steps) step = {places(random), sizes(random)};
  std::vector<typename Heap::Block> blocks(live);

  Heap heap;
  const MemoryMeter memory;
  for (auto& block : blocks) heap.Allocate(sizes(random), block);
  const auto replace = [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      heap.Free(blocks[steps[i].place]);
      heap.Allocate(steps[i].size, blocks[steps[i].place]);
    }
  };
  replace(0, kWarmUpSteps);
  const int64_t ns = TimeOnce([&] { replace(kWarmUpSteps, steps.size()); });
  return {{"ns", static_cast<double>(ns) / kTimedSteps},
          {"bytes", memory.PeakBytes()}};
}

template <typename Heap>
Figures Alloc10kLive() {
  return Churn<Heap>(10'000, 1 << 20);
}

template <typename Heap>
Figures LiveBuffers(uint64_t live) {
  return Churn<Heap>(live, 2048);
}

}  // namespace se::bench

#endif  // SE_BENCH_SIDES_ALLOCATOR_CASES_H_
