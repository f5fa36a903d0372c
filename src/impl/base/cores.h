#ifndef SE_IMPL_BASE_CORES_H_
#define SE_IMPL_BASE_CORES_H_

#include <cstdint>

namespace se::impl {

// The cores that the process's affinity mask and its cgroup's quota allow; at
// least 1. Measured once per process.
uint32_t CountCores();

}  // namespace se::impl

#endif  // SE_IMPL_BASE_CORES_H_
