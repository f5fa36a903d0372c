#ifndef SE_IMPL_BASE_PARALLEL_FOR_H_
#define SE_IMPL_BASE_PARALLEL_FOR_H_

#include <cstdint>

#include "se_c_api.h"

namespace se::impl {

// SE_DriverParams.parallel_for. The caller takes part, so it finishes even if
// no worker is idle. `body` must not throw.
void ParallelFor(uint64_t count, SE_RangeFn body, void* user_data);

}  // namespace se::impl

#endif  // SE_IMPL_BASE_PARALLEL_FOR_H_
