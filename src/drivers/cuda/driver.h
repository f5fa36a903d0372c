// What the parts of the CUDA driver share.
#ifndef SE_DRIVERS_CUDA_DRIVER_H_
#define SE_DRIVERS_CUDA_DRIVER_H_

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <new>
#include <string_view>
#include <tuple>

#include "libcuda.h"
#include "se_c_api.h"

struct SE_DriverDevice {
  int ordinal = 0;
  CUdevice handle = 0;
  CUcontext context = nullptr;  // the primary one, which other libraries share
  // For work that has no queue. The default stream would wait for other work.
  CUstream own_stream = nullptr;
  // Tells this opening from others: peer access ends with the context.
  uint64_t serial = 0;
  uint64_t page_size = 0;  // of virtual memory

  std::mutex mutex;
  // By ordinal, the serial of the opening that it can reach.
  std::map<int, uint64_t> peers;
};

struct SE_DriverQueue {
  SE_DriverDevice* device;
  CUstream stream;
  bool imported;
};

namespace se::cuda {

// Set once, when the driver starts.
extern Libcuda cu;

const char* Setting(const char* name);

// Zero if libcuda does not know the attribute.
int Attribute(CUdevice device, CUdevice_attribute attribute);

// --- Errors ---

SE_Code Fail(SE_Code code, std::string_view message, SE_Error* error);
// For a call that gave `result`. Errors that outlast the call lose the device.
SE_Code Fail(const char* call, CUresult result, SE_Error* error,
             std::string_view detail = {});

#define SE_CUDA_RETURN_IF_ERROR(expression)                       \
  do {                                                            \
    if (const SE_Code se_code = (expression); se_code != SE_OK) { \
      return se_code;                                             \
    }                                                             \
  } while (false)

// Calls libcuda, and returns a failure through the variable `error`.
#define SE_CUDA_CALL(name, ...)                          \
  do {                                                   \
    if (const CUresult se_result = cu.name(__VA_ARGS__); \
        se_result != CUDA_SUCCESS) {                     \
      return Fail("cu" #name, se_result, error);         \
    }                                                    \
  } while (false)

// --- Contexts ---

// Makes a context current, and then puts the caller's back.
class ScopedContext {
 public:
  explicit ScopedContext(CUcontext context) {
    CUcontext current = nullptr;
    result_ = cu.CtxGetCurrent(&current);
    if (result_ != CUDA_SUCCESS || current == context) return;
    result_ = cu.CtxPushCurrent(context);
    pushed_ = result_ == CUDA_SUCCESS;
  }
  ScopedContext(const ScopedContext&) = delete;
  ScopedContext& operator=(const ScopedContext&) = delete;
  ~ScopedContext() {
    CUcontext popped = nullptr;
    if (pushed_) cu.CtxPopCurrent(&popped);
  }

  bool entered() const { return result_ == CUDA_SUCCESS; }
  SE_Code Check(SE_Error* error) const {
    return entered() ? SE_OK : Fail("cuCtxPushCurrent", result_, error);
  }

 private:
  CUresult result_;
  bool pushed_ = false;
};

// --- Entries of the tables ---

// For a function whose last parameter is an SE_Error: no exception leaves it.
template <auto Function, typename... Args>
SE_Code Guarded(Args... args) {
  try {
    return Function(args...);
  } catch (const std::bad_alloc&) {
    SE_Error* error = std::get<SE_Error*>(std::tuple(args...));
    kit::ReportNoMemory(error->message, error->message_capacity);
    return SE_RESOURCE_EXHAUSTED;
  }
}

template <auto Function, typename... Args>
SE_Code CallInContext(SE_DriverDevice* device, Args... args) {
  const ScopedContext context(device->context);
  SE_CUDA_RETURN_IF_ERROR(
      context.Check(std::get<SE_Error*>(std::tuple(args...))));
  return Function(device, args...);
}

// As Guarded, with the device's context current.
template <auto Function, typename... Args>
SE_Code InContext(SE_DriverDevice* device, Args... args) {
  return Guarded<CallInContext<Function, Args...>>(device, args...);
}

// Calls a function of libcuda that takes an object back. It fails only once the
// context is lost or the process is ending, and both take the object along.
template <typename Function, typename Object>
void GiveBack(CUcontext owner, Function* function, Object object) {
  if (const ScopedContext context(owner); context.entered()) function(object);
}

// A memory handle is the device address itself.
inline CUdeviceptr Address(SE_DriverMemory* memory, uint64_t offset = 0) {
  return reinterpret_cast<CUdeviceptr>(memory) + offset;
}

// memory.cc
void AddMemoryEntries(SE_DriverFn& table);
SE_Code Read(SE_DriverDevice* device, SE_DriverQueue* queue, void* destination,
             SE_DriverMemory* source, uint64_t offset, uint64_t size,
             SE_Error* error);
SE_Code Write(SE_DriverDevice* device, SE_DriverQueue* queue,
              SE_DriverMemory* destination, uint64_t offset, const void* source,
              uint64_t size, SE_Error* error);
SE_Code ImportMemory(SE_DriverDevice* device, void* native, uint64_t size,
                     SE_DriverMemory** memory, SE_Error* error);
extern const SE_DriverTransferFn kTransferGroup;
extern const SE_DriverPeerFn kPeerGroup;
extern const SE_DriverPinnedFn kRegisteringPinnedGroup;
extern const SE_DriverPinnedFn kAllocatingPinnedGroup;

// queues.cc
extern const SE_DriverQueueFn kQueueGroup;
extern const SE_DriverNativeFn kNativeGroup;

// virtual_memory.cc
extern const SE_DriverVirtualFn kVirtualGroup;

// graphs.cc
extern const SE_DriverGraphFn kGraphGroup;

// kernels.cc
// Arguments as libcuda takes them. It points into itself and into `args`.
struct KernelCall {
  KernelCall(const SE_DriverKernel& kernel, const SE_DriverArg* args,
             uint32_t arg_count);
  KernelCall(const KernelCall&) = delete;
  KernelCall& operator=(const KernelCall&) = delete;

  CUfunction function;
  unsigned shared_bytes = 0;
  std::array<CUdeviceptr, SE_MAX_KERNEL_ARGS> addresses;
  std::array<void*, SE_MAX_KERNEL_ARGS> params;
};
extern const SE_DriverKernelFn kKernelGroup;

}  // namespace se::cuda

#endif  // SE_DRIVERS_CUDA_DRIVER_H_
