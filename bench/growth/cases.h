// The collections that a client can grow, and the cycles that it can repeat.
#ifndef SE_BENCH_GROWTH_CASES_H_
#define SE_BENCH_GROWTH_CASES_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "growth/scene.h"

namespace se::bench {

// Which variants a case has besides the first.
inline constexpr uint32_t kOrders = 1;
inline constexpr uint32_t kDirect = 2;
inline constexpr uint32_t kOpenCl = 4;
// The race detector has findings in it. In any other case one is an error.
inline constexpr uint32_t kRacy = 8;

struct GrowthCase {
  const char* name;
  size_t n;
  uint32_t traits;
  void (*run)(Scene& scene);
};

std::vector<GrowthCase> Collections();
// Their names begin with "history_".
std::vector<GrowthCase> Histories();

}  // namespace se::bench

#endif  // SE_BENCH_GROWTH_CASES_H_
