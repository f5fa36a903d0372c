// The table, as the benchmarks reach it.
#ifndef SE_BENCH_API_H_
#define SE_BENCH_API_H_

#include "se_c_api.h"

namespace se::bench {

// The table of $SE_RUNTIME_LIBRARY, else of the library that was built with
// this program.
const SE_ExecutorApiFn& Api();

// Ends the program with the status's message, unless it is null.
[[noreturn]] void Die(SE_Status* status);
inline void Check(SE_Status* status) {
  if (status != nullptr) Die(status);
}

}  // namespace se::bench

#endif  // SE_BENCH_API_H_
