#ifndef SE_IMPL_BASE_CORES_H_
#define SE_IMPL_BASE_CORES_H_

#include <cstdint>
#include <optional>
#include <string>

namespace se::impl {

// The cores that the process's affinity mask and its cgroup's quota allow; at
// least 1. Measured once per process.
uint32_t CountCores();

// The tightest CPU quota of the process's cgroups (version 1 or 2) and their
// ancestors, in cores and rounded up. `root` goes before every path that is
// read: /proc/self/cgroup, /proc/self/mountinfo and the mounts that it lists.
std::optional<uint32_t> CgroupCoreQuota(const std::string& root);

}  // namespace se::impl

#endif  // SE_IMPL_BASE_CORES_H_
