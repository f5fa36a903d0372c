// A loop of a few milliseconds, in groups that any threads may share out.
#ifndef SE_BENCH_SIDES_KERNEL_CASE_H_
#define SE_BENCH_SIDES_KERNEL_CASE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "side.h"

namespace se::bench {

inline constexpr uint32_t kKernelGroups = 256;
inline constexpr size_t kKernelGroupItems = 16 << 10;
inline constexpr size_t kKernelItems = kKernelGroups * kKernelGroupItems;
inline constexpr int kKernelDegree = 12;

// y = 1 + x + x^2 + ... Never inlined, so that every side runs the same code.
[[gnu::noinline, gnu::aligned(64)]] inline void RunKernelGroup(
    uint32_t group, const float* __restrict x, float* __restrict y) {
  const size_t begin = group * kKernelGroupItems;
  for (size_t i = begin; i < begin + kKernelGroupItems; ++i) {
    float sum = 1;
    for (int power = 0; power < kKernelDegree; ++power) sum = sum * x[i] + 1;
    y[i] = sum;
  }
}

// `run` does all the groups, and waits for them.
inline Figures TimeKernel(float* x, float* y,
                          const std::function<void()>& run) {
  std::fill_n(x, kKernelItems, 1.0F);
  std::fill_n(y, kKernelItems, 0.0F);
  const double ns = TimePerStep(1, run);
  Require(std::count(y, y + kKernelItems, kKernelDegree + 1.0F) == kKernelItems,
          "the kernel's result is wrong");
  return {{"ns", ns}};
}

}  // namespace se::bench

#endif  // SE_BENCH_SIDES_KERNEL_CASE_H_
