// Modules of OpenCL C source, and their kernels.
#ifndef SE_DRIVERS_OPENCL_KERNEL_H_
#define SE_DRIVERS_OPENCL_KERNEL_H_

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "buffer.h"
#include "compiler.h"

struct SE_DriverModule {
  se::opencl::Owned<cl_program> native;
  std::mutex mutex;
  // By the kernel's name, as a program may look it up for each launch.
  std::map<std::string, se::opencl::FirstLaunches> first_launches;
};

struct SE_DriverKernel {
  se::opencl::Owned<cl_kernel> native;
  std::vector<SE_KernelParam> params;
  std::array<size_t, 3> required_group_size{};  // zeros if any size will do
  // The module's. Null unless the device is a processor.
  se::opencl::FirstLaunches* first_launches = nullptr;

  // Arguments are state of the cl_kernel, which does not retain them. So both
  // the lock and the views are held from the first argument to the enqueue.
  std::mutex mutex;
  std::vector<se::opencl::View> views;
  se::opencl::FirstLaunches::Shape compiled_shape{};  // the latest
};

namespace se::opencl {

void LoadModule(SE_DriverDevice* device, const char* format, const void* data,
                uint64_t size, SE_DriverModule** module);
void GetKernel(SE_DriverDevice* device, SE_DriverModule* module,
               const char* name, SE_DriverKernel** kernel, SE_KernelInfo* info);
void Launch(SE_DriverDevice* device, SE_DriverQueue* queue,
            SE_DriverKernel* kernel, const SE_LaunchDims* dims,
            const SE_DriverArg* args, uint32_t arg_count);

}  // namespace se::opencl

#endif  // SE_DRIVERS_OPENCL_KERNEL_H_
