// The OpenCL functions that the driver calls. They are looked up at run time,
// so that the driver loads, and can explain itself, where there is no OpenCL.
#ifndef SE_DRIVERS_OPENCL_API_H_
#define SE_DRIVERS_OPENCL_API_H_

#include <CL/cl.h>

#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "errors.h"

// All are in OpenCL 1.2.
#define SE_OPENCL_FUNCTIONS(X)  \
  X(BuildProgram)               \
  X(CreateBuffer)               \
  X(CreateCommandQueue)         \
  X(CreateContext)              \
  X(CreateKernel)               \
  X(CreateProgramWithSource)    \
  X(CreateSubBuffer)            \
  X(EnqueueBarrierWithWaitList) \
  X(EnqueueCopyBuffer)          \
  X(EnqueueFillBuffer)          \
  X(EnqueueMapBuffer)           \
  X(EnqueueMarkerWithWaitList)  \
  X(EnqueueMigrateMemObjects)   \
  X(EnqueueNDRangeKernel)       \
  X(EnqueueReadBuffer)          \
  X(EnqueueUnmapMemObject)      \
  X(EnqueueWriteBuffer)         \
  X(Finish)                     \
  X(Flush)                      \
  X(GetCommandQueueInfo)        \
  X(GetDeviceIDs)               \
  X(GetDeviceInfo)              \
  X(GetEventInfo)               \
  X(GetEventProfilingInfo)      \
  X(GetKernelArgInfo)           \
  X(GetKernelInfo)              \
  X(GetKernelWorkGroupInfo)     \
  X(GetMemObjectInfo)           \
  X(GetPlatformIDs)             \
  X(GetPlatformInfo)            \
  X(GetProgramBuildInfo)        \
  X(GetProgramInfo)             \
  X(ReleaseCommandQueue)        \
  X(ReleaseContext)             \
  X(ReleaseEvent)               \
  X(ReleaseKernel)              \
  X(ReleaseMemObject)           \
  X(ReleaseProgram)             \
  X(RetainCommandQueue)         \
  X(RetainEvent)                \
  X(RetainMemObject)            \
  X(SetKernelArg)               \
  X(WaitForEvents)

namespace se::opencl {

struct Api {
#define SE_DECLARE(name) decltype(&cl##name) name;
  SE_OPENCL_FUNCTIONS(SE_DECLARE)
#undef SE_DECLARE
};

// The first call opens the ICD loader, and throws if it cannot.
const Api& Cl();

// SE_CL(Flush, queue) calls clFlush(queue), and throws if it fails.
#define SE_CL(name, ...) \
  ::se::opencl::Check(::se::opencl::Cl().name(__VA_ARGS__), "cl" #name)

// The same for a function that returns an object and has its code last.
#define SE_CL_MAKE(name, ...) \
  ::se::opencl::Make("cl" #name, ::se::opencl::Cl().name, __VA_ARGS__)

// SE_CL_INFO(cl_uint, GetDeviceInfo, device, CL_DEVICE_VENDOR_ID). The type may
// also be std::string or a std::vector.
#define SE_CL_INFO(type, name, ...) \
  ::se::opencl::Info<type>("cl" #name, ::se::opencl::Cl().name, __VA_ARGS__)

template <typename Function, typename... Args>
auto Make(const char* name, Function function, Args... args) {
  cl_int code = CL_SUCCESS;
  auto object = function(args..., &code);
  Check(code, name);
  return object;
}

template <typename T, typename Function, typename... Args>
T Info(const char* name, Function function, Args... args) {
  T value{};
  if constexpr (std::is_trivial_v<T>) {
    Check(function(args..., sizeof(T), &value, nullptr), name);
  } else {
    size_t size = 0;
    Check(function(args..., 0, nullptr, &size), name);
    value.resize(size / sizeof(value[0]));
    if (size != 0) Check(function(args..., size, value.data(), nullptr), name);
    if constexpr (std::is_same_v<T, std::string>) return value.c_str();
  }
  return value;
}

struct Releaser {
  void operator()(cl_command_queue queue) const {
    Cl().ReleaseCommandQueue(queue);
  }
  void operator()(cl_context context) const { Cl().ReleaseContext(context); }
  void operator()(cl_event event) const { Cl().ReleaseEvent(event); }
  void operator()(cl_kernel kernel) const { Cl().ReleaseKernel(kernel); }
  void operator()(cl_mem memory) const { Cl().ReleaseMemObject(memory); }
  void operator()(cl_program program) const { Cl().ReleaseProgram(program); }
};

// One count on an OpenCL object: Owned<cl_event>.
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser>;

}  // namespace se::opencl

#endif  // SE_DRIVERS_OPENCL_API_H_
