// The kernels for OpenCL devices, where a workgroup's items share its work.
#include "absl/strings/str_format.h"
#include "kernels.h"

namespace histogram {
namespace {

constexpr const char* kSource = R"cl(
kernel void count(global const uchar* bytes, uint size, global uint* partial) {
  local uint table[BINS];
  const uint item = get_local_id(0);
  const uint items = get_local_size(0);
  for (uint bin = item; bin < BINS; bin += items) table[bin] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);

  // Neighbouring items read neighbouring pieces, which a GPU fetches together.
  const uint begin = get_group_id(0) * BYTES_PER_GROUP;
  const uint end = min(begin + BYTES_PER_GROUP, size);
  for (uint piece = begin + 16 * item; piece < end; piece += 16 * items) {
    const uint piece_end = min(piece + 16, end);
    for (uint at = piece; at < piece_end; ++at) atomic_inc(&table[bytes[at]]);
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  global uint* row = partial + get_group_id(0) * BINS;
  for (uint bin = item; bin < BINS; bin += items) row[bin] = table[bin];
}

kernel void sum(global const uint* partial, uint rows, global uint* counts) {
  for (uint bin = get_local_id(0); bin < BINS; bin += get_local_size(0)) {
    uint total = 0;
    for (uint row = 0; row < rows; ++row) total += partial[row * BINS + bin];
    counts[bin] = total;
  }
}
)cl";

}  // namespace

absl::StatusOr<se::Module> LoadOpenClModule(const se::Executor& executor) {
  return executor.LoadModule(
      "opencl-c",
      absl::StrFormat("#define BINS %du\n#define BYTES_PER_GROUP %du\n%s",
                      kBins, kBytesPerGroup, kSource));
}

}  // namespace histogram
