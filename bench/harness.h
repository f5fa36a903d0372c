// A main for Google Benchmark that compares sides within one process.
#ifndef SE_BENCH_HARNESS_H_
#define SE_BENCH_HARNESS_H_

namespace se::bench {

// Runs the registered benchmarks interleaved, 7 times each unless the flags say
// otherwise. Name them "case/side": it ends with the median of each side of
// each case, and its ratio to the side called "ours".
int Main(int argc, char** argv);

}  // namespace se::bench

#endif  // SE_BENCH_HARNESS_H_
