#include "all_reduce.h"

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstddef>

namespace histogram {
namespace {

void SumOverRanks(absl::Span<uint64_t> totals) {
  MPI_Allreduce(MPI_IN_PLACE, totals.data(), kBins, MPI_UINT64_T, MPI_SUM,
                MPI_COMM_WORLD);
}

}  // namespace

AllReduce::AllReduce(se::PinnedMemory<uint64_t> totals)
    : totals_(std::move(totals)) {
  std::fill_n(totals_.span().begin(), kBins, 0);
}

// The host functions name their buffers in uses, which keeps the spans valid
// however early the buffers are freed.

absl::Status AllReduce::AfterChunk(const se::Stream& stream,
                                   const se::PinnedMemory<uint32_t>& counts) {
  return stream.EnqueueHostFunction(
      [chunk = counts.span(), totals = totals_.span()] {
        for (size_t bin = 0; bin < kBins; ++bin) totals[bin] += chunk[bin];
      },
      {.label = "add", .uses = {se::Reads(counts), se::Writes(totals_)}});
}

absl::Status AllReduce::AfterLastChunk(const se::Stream& stream) {
  return stream.EnqueueHostFunction(
      [joined = joined_, totals = totals_.span()] {
        std::call_once(*joined, SumOverRanks, totals);
      },
      {.label = "all-reduce", .uses = {se::Writes(totals_)}});
}

void AllReduce::Finish() {
  std::array<uint64_t, kBins> nothing = {};
  std::call_once(*joined_, SumOverRanks, absl::MakeSpan(nothing));
}

}  // namespace histogram
