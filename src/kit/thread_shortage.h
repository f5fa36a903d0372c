// Which limit keeps a thread from starting.
#ifndef SE_KIT_THREAD_SHORTAGE_H_
#define SE_KIT_THREAD_SHORTAGE_H_

#include <pthread.h>

#include <cstdint>
#include <string>

#include "kit/cgroups.h"
#include "kit/shortage.h"

namespace se::kit {

inline size_t DefaultStackSize() {
  pthread_attr_t attributes;
  size_t size = 0;
  pthread_attr_init(&attributes);
  pthread_attr_getstacksize(&attributes, &size);
  pthread_attr_destroy(&attributes);
  return size;
}

// After pthread_create has failed, which says EAGAIN whatever the cause. It
// always names one.
inline Limit LimitBehindThreadFailure() {
  // Beside the stack come a guard, and the thread's variables.
  constexpr uint64_t kBesideStack = 256 << 10;
  if (Limit memory = MemoryShortage(DefaultStackSize() + kBesideStack)) {
    return memory;
  }
  if (Limit mappings = MappingShortage(8)) return mappings;
  // Threads that have just ended may have made a little room.
  constexpr uint64_t kNearly = 16;
  KernelFiles files;
  for (const Cgroup& group : ListCgroups(files, "pids")) {
    const uint64_t most = NumberIn((group.folder + "/pids.max").c_str());
    const uint64_t now = NumberIn((group.folder + "/pids.current").c_str());
    if (most != 0 && now + kNearly >= most) {
      return {"the cgroup's limit on threads (pids.max)", most};
    }
  }
  if (Limit threads = LimitOn(RLIMIT_NPROC)) return threads;
  return LimitIn("/proc/sys/kernel/threads-max",
                 "the system's limit on threads (kernel.threads-max)");
}

}  // namespace se::kit

#endif  // SE_KIT_THREAD_SHORTAGE_H_
