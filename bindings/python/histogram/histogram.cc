#include "histogram.h"

// The kernels are private to these files. The linker drops the rest of them.
#include "histogram/host_kernels.cc"
#include "histogram/opencl_kernels.cc"

extern "C" const SE_HostKernel se_host_kernels[] = {
    se::HostKernel<histogram::Count>("count"),
    se::HostKernel<histogram::Sum>("sum"),
    {},
};

uint64_t se_histogram_bins() { return histogram::kBins; }

uint64_t se_histogram_bytes_per_group() { return histogram::kBytesPerGroup; }

const char* se_histogram_opencl_source() { return histogram::kSource; }
