/* What "python -m se_runtime" needs of examples/histogram. The shared object
 * that exports these is also the module of the host's kernels. */
#ifndef SE_BINDINGS_PYTHON_HISTOGRAM_HISTOGRAM_H_
#define SE_BINDINGS_PYTHON_HISTOGRAM_HISTOGRAM_H_

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

uint64_t se_histogram_bins(void);
uint64_t se_histogram_bytes_per_group(void);
/* It needs the macros BINS and BYTES_PER_GROUP. */
const char* se_histogram_opencl_source(void);

#ifdef __cplusplus
} /* extern "C" */
#endif

#endif /* SE_BINDINGS_PYTHON_HISTOGRAM_HISTOGRAM_H_ */
