// Finding, describing and opening devices.
#ifndef SE_DRIVERS_OPENCL_DEVICE_H_
#define SE_DRIVERS_OPENCL_DEVICE_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "api.h"
#include "se_c_api.h"

namespace se::opencl {

// What is known of a device without opening it.
struct DeviceFacts {
  // Its memory and threads are the process's own.
  bool is_processor() const { return type == CL_DEVICE_TYPE_CPU; }

  cl_platform_id platform;
  cl_device_id id;
  cl_device_type type;
  std::string name;
  bool has_compiler;
  SE_DeviceInfo info;  // but for its strings
};

// The available devices of OpenCL 1.2 or later, platform by platform. Throws if
// there is none, or a shortage may be hiding one.
const std::vector<DeviceFacts>& Devices();

void DescribeDevice(uint32_t ordinal, SE_DeviceInfo* info);
void OpenDevice(uint32_t ordinal, SE_DriverDevice** device);

Owned<cl_command_queue> NewQueue(const SE_DriverDevice& device,
                                 cl_command_queue_properties properties);

// Throws unless a foreign object, `what`, is of the device's context.
void CheckContext(const SE_DriverDevice& device, cl_context context,
                  const char* what);

// Takes over an event and waits for it. Throws if its command failed.
void Await(cl_event event);

}  // namespace se::opencl

struct SE_DriverDevice {
  const se::opencl::DeviceFacts* facts = nullptr;
  se::opencl::Owned<cl_context> context;
  // For calls that block, and must not wait behind any stream's work.
  se::opencl::Owned<cl_command_queue> service_queue;
  std::atomic<uint64_t> allocated_bytes{0};

  std::mutex pinned_mutex;
  std::map<void*, se::opencl::Owned<cl_mem>> pinned;  // by mapped address
};

#endif  // SE_DRIVERS_OPENCL_DEVICE_H_
