// What Linux says about this machine.
#ifndef SE_DRIVERS_HOST_MACHINE_H_
#define SE_DRIVERS_HOST_MACHINE_H_

#include <cstdint>
#include <string>

#include "kit/kernel_files.h"

namespace se::host {

std::string ProcessorName(kit::KernelFiles& files);

// SE_NUMA_NODE(n) on a machine with one node. With several it is 0, unknown:
// the device's memory and threads are bound to none of them.
uint32_t NumaNode(kit::KernelFiles& files);

uint64_t TotalMemory();
uint64_t AvailableMemory(kit::KernelFiles& files);

}  // namespace se::host

#endif  // SE_DRIVERS_HOST_MACHINE_H_
