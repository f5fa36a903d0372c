// Loops that OpenMP shares out, the calling thread taking part.
#include "kernel_case.h"
#include "side.h"
#include "stream_cases.h"

namespace se::bench {
namespace {

struct TwoThreads : PlainBuffers {
  static void Wait() {}
  static void Copy(Buffer to, Buffer from) {
    const size_t half = to.size() / 2;
#pragma omp parallel for num_threads(2)
    for (size_t part = 0; part < 2; ++part) {
      std::memcpy(&to[part * half], &from[part * half], half);
    }
  }
};

float* AllocateItems() {
  return reinterpret_cast<float*>(
      PlainBuffers::Allocate(kKernelItems * sizeof(float), 0).data());
}

Figures ParallelLoop() {
  float* const x = AllocateItems();
  float* const y = AllocateItems();
  return TimeKernel(x, y, [x, y] {
#pragma omp parallel for
    for (uint32_t group = 0; group < kKernelGroups; ++group) {
      RunKernelGroup(group, x, y);
    }
  });
}

}  // namespace

Side ThisSide() {
  return {
      .cases =
          {
              {"copy_64m", Copy64m<TwoThreads>},
              {"host_kernel", ParallelLoop},
          },
  };
}

}  // namespace se::bench
