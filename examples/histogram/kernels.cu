// The kernels for CUDA devices, where a block's threads share its work.
#include "shape.h"

using histogram::kBins;
using histogram::kBytesPerGroup;

extern "C" __global__ void count(const unsigned char* bytes, unsigned size,
                                 unsigned* partial) {
  __shared__ unsigned table[kBins];
  for (unsigned bin = threadIdx.x; bin < kBins; bin += blockDim.x) {
    table[bin] = 0;
  }
  __syncthreads();

  // Neighbouring threads read neighbouring words, which are fetched together.
  // A chunk starts its buffer, so the words are aligned.
  const unsigned begin = blockIdx.x * kBytesPerGroup;
  const unsigned length =
      size - begin < kBytesPerGroup ? size - begin : kBytesPerGroup;
  const auto* words = reinterpret_cast<const unsigned*>(bytes + begin);
  for (unsigned at = threadIdx.x; at < length / 4; at += blockDim.x) {
    const unsigned word = words[at];
    for (int shift = 0; shift < 32; shift += 8) {
      atomicAdd(&table[(word >> shift) & 0xff], 1U);
    }
  }
  for (unsigned at = length / 4 * 4 + threadIdx.x; at < length;
       at += blockDim.x) {
    atomicAdd(&table[bytes[begin + at]], 1U);
  }
  __syncthreads();

  for (unsigned bin = threadIdx.x; bin < kBins; bin += blockDim.x) {
    partial[blockIdx.x * kBins + bin] = table[bin];
  }
}

extern "C" __global__ void sum(const unsigned* partial, unsigned rows,
                               unsigned* counts) {
  for (unsigned bin = threadIdx.x; bin < kBins; bin += blockDim.x) {
    unsigned total = 0;
    for (unsigned row = 0; row < rows; ++row) {
      total += partial[row * kBins + bin];
    }
    counts[bin] = total;
  }
}
