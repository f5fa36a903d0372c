// The cost of one allocation and one free, through the table, beside malloc's.
#include <benchmark/benchmark.h>

#include <cstdint>
#include <cstdlib>
#include <random>
#include <semaphore>
#include <string>
#include <thread>
#include <vector>

#include "harness.h"

namespace se::bench {
namespace {

// An executor's own allocator, with the default settings.
class Pool {
 public:
  using Block = SE_DeviceMemoryBase;

  Pool() {
    Check(api_.Executor_Open(nullptr, &executor_));
    Check(api_.Executor_GetAllocator(executor_, SE_MEMORY_DEVICE, &allocator_));
  }
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() {
    Check(api_.Allocator_Trim(allocator_, 0, nullptr));
    Check(api_.Handle_Release(allocator_));
    Check(api_.Handle_Release(executor_));
  }

  SE_Executor* executor() const { return executor_; }
  void Allocate(uint64_t size, Block& block) const {
    Check(api_.Allocator_Allocate(allocator_, size, nullptr, &block));
  }
  void Free(const Block& block) const { Check(api_.Memory_Free(&block)); }

 private:
  const SE_ExecutorApiFn& api_ = Api();
  SE_Executor* executor_ = nullptr;
  SE_Allocator* allocator_ = nullptr;
};

struct Malloc {
  using Block = void*;

  // malloc takes no lock until the process has had a second thread, as every
  // user of the runtime has. The order of the benchmarks must not matter.
  Malloc() {
    std::thread([] {}).join();
  }

  static void Allocate(uint64_t size, Block& block) {
    block = std::malloc(size);
    benchmark::DoNotOptimize(block);
  }
  static void Free(Block block) { std::free(block); }
};

// Times one thread; with `rival`, another does the same meanwhile.
template <typename Heap>
void Pairs(benchmark::State& state, uint64_t size, bool rival) {
  const Heap heap;
  const auto pair = [&heap, size] {
    typename Heap::Block block;
    heap.Allocate(size, block);
    heap.Free(block);
  };
  std::jthread other;
  if (rival) {
    other = std::jthread([pair](const std::stop_token& stop) {
      while (!stop.stop_requested()) pair();
    });
  }
  for (auto _ : state) pair();
}

struct Churn {
  uint32_t live;
  uint32_t max_size;
  uint32_t replaced;  // how many of the live blocks take part
};

// Replaces a random block with one of a random size from 256 bytes up.
template <typename Heap>
void Replace(benchmark::State& state, Churn churn) {
  const Heap heap;
  std::mt19937 random(1);
  std::uniform_int_distribution<uint32_t> sizes(256, churn.max_size);
  std::vector<typename Heap::Block> blocks(churn.live);
  for (auto& block : blocks) heap.Allocate(sizes(random), block);

  struct Step {
    uint32_t index;
    uint32_t size;
  };
  constexpr size_t kSteps = 1 << 20;
  std::vector<Step> steps(kSteps);
  std::uniform_int_distribution<uint32_t> places(0, churn.replaced - 1);
  for (Step& step : steps) {
    step = {places(random) * (churn.live / churn.replaced), sizes(random)};
  }
  size_t next = 0;
  const auto replace = [&] {
    const Step step = steps[next++ % kSteps];
    heap.Free(blocks[step.index]);
    heap.Allocate(step.size, blocks[step.index]);
  };
  while (next < kSteps / 4) replace();  // until holes have formed
  for (auto _ : state) replace();
  for (const auto& block : blocks) heap.Free(block);
}

// Reuses a block that a blocked host function has yet to finish with.
void PendingPairs(benchmark::State& state, uint64_t size) {
  const SE_ExecutorApiFn& api = Api();
  const Pool pool;
  SE_Stream* stream = nullptr;
  Check(api.Stream_Create(pool.executor(), nullptr, &stream));
  SE_DeviceMemoryBase memory;
  Check(api.Stream_AllocateTemporary(stream, size, 1, nullptr, &memory));
  std::binary_semaphore gate(0);
  const SE_BufferUse use{memory, SE_ACCESS_WRITE, 0};
  SE_OpOptions options{};
  options.struct_size = sizeof(options);
  options.uses = &use;
  options.use_count = 1;
  Check(api.Stream_EnqueueHostFunction(
      stream,
      [](void* semaphore, SE_Error*) {
        static_cast<std::binary_semaphore*>(semaphore)->acquire();
        return SE_OK;
      },
      &gate, &options));
  for (auto _ : state) {
    pool.Free(memory);
    Check(api.Stream_AllocateTemporary(stream, size, 1, nullptr, &memory));
  }
  gate.release();
  Check(api.Stream_Synchronize(stream, SE_WAIT_FOREVER));
  pool.Free(memory);
  Check(api.Handle_Release(stream));
}

template <typename Heap>
void Register(const std::string& side) {
  const auto add = [&](const std::string& name, auto function, auto... args) {
    return benchmark::RegisterBenchmark((name + "/" + side).c_str(), function,
                                        args...)
        ->UseRealTime();
  };
  add("alloc", Pairs<Heap>, 4096, false);
  add("alloc_2_threads", Pairs<Heap>, 4096, true);
  add("alloc_1m", Pairs<Heap>, 1 << 20, false);

  const auto add_churn = [&](const std::string& name, Churn churn) {
    add(name, Replace<Heap>, churn)->Iterations(1 << 20);
  };
  add_churn("alloc_10k_live", {10'000, 1 << 20, 10'000});
  for (const uint32_t live : {1000, 10'000, 100'000, 1'000'000}) {
    // Replacing few blocks leaves the processor's caches out of it.
    add_churn("few_of_" + std::to_string(live), {live, 2048, 1000});
    add_churn("all_of_" + std::to_string(live), {live, 2048, live});
  }
}

}  // namespace
}  // namespace se::bench

int main(int argc, char** argv) {
  se::bench::Register<se::bench::Pool>("ours");
  se::bench::Register<se::bench::Malloc>("malloc");
  benchmark::RegisterBenchmark("pending_4k/ours", se::bench::PendingPairs,
                               4096);
  benchmark::RegisterBenchmark("pending_1m/ours", se::bench::PendingPairs,
                               1 << 20);
  return se::bench::Main(argc, argv);
}
