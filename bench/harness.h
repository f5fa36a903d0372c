// What the benchmarks share: the table, and a main that compares with peers.
#ifndef SE_BENCH_HARNESS_H_
#define SE_BENCH_HARNESS_H_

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

// Runs the registered benchmarks interleaved, 7 times each unless the flags say
// otherwise. Name them "case/side": it ends with the median of each side of
// each case, and its ratio to the side called "ours".
int Main(int argc, char** argv);

}  // namespace se::bench

#endif  // SE_BENCH_HARNESS_H_
