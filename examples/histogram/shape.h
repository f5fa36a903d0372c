// How the work is divided. Device code includes this too.
#ifndef SE_EXAMPLES_HISTOGRAM_SHAPE_H_
#define SE_EXAMPLES_HISTOGRAM_SHAPE_H_

#include <cstddef>

namespace histogram {

inline constexpr size_t kBins = 256;

// Large enough that clearing and summing its tables costs a workgroup little.
inline constexpr size_t kBytesPerGroup = size_t{128} << 10;

}  // namespace histogram

#endif  // SE_EXAMPLES_HISTOGRAM_SHAPE_H_
