// The CUDA driver's table: starting, devices and errors.
#include "driver.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <memory>
#include <string>

#include "images.h"
#include "kit/exit_guard.h"

namespace se::cuda {

constinit Libcuda cu;

namespace {

// What cuMemAlloc is documented to give.
constexpr uint64_t kAlignment = 256;

constinit std::atomic<const SE_DriverParams*> runtime = nullptr;

// After these, libcuda answers every call with the same error.
bool IsSticky(CUresult result) {
  // By number, as older headers lack them: CUDA_ERROR_CONTAINED,
  // CUDA_ERROR_TENSOR_MEMORY_LEAK.
  if (result == 226 || result == 721) return true;
  switch (result) {
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
    case CUDA_ERROR_DEINITIALIZED:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_EXTERNAL_DEVICE:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
      return true;
    default:
      return false;
  }
}

SE_Code CodeOf(CUresult result) {
  switch (result) {
    case CUDA_ERROR_INVALID_HANDLE:
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_INVALID_PTX:
    case CUDA_ERROR_INVALID_SOURCE:
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
      return SE_INVALID_ARGUMENT;
    case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
    case CUDA_ERROR_OUT_OF_MEMORY:
      return SE_RESOURCE_EXHAUSTED;
    case CUDA_ERROR_NOT_FOUND:
      return SE_NOT_FOUND;
    case CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED:
      return SE_ALREADY_EXISTS;
    case CUDA_ERROR_NOT_PERMITTED:
      return SE_PERMISSION_DENIED;
    case CUDA_ERROR_NOT_SUPPORTED:
      return SE_UNIMPLEMENTED;
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
    case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
      return SE_UNAVAILABLE;
    default:
      return SE_INTERNAL;
  }
}

SE_Code CountDevices(uint32_t* count, SE_Error* error) {
  if (const auto failure = cu.Open(Setting("SE_CUDA_LIBRARY"))) {
    return Fail(failure->code, failure->reason, error);
  }
  int devices = 0;
  SE_CUDA_CALL(DeviceGetCount, &devices);
  *count = devices;
  return SE_OK;
}

SE_Code DescribeDevice(uint32_t ordinal, SE_DeviceInfo* out, SE_Error* error) {
  thread_local std::array<char, 256> name;
  CUdevice device = 0;
  size_t memory_size = 0;
  SE_CUDA_CALL(DeviceGet, &device, static_cast<int>(ordinal));
  SE_CUDA_CALL(DeviceGetName, name.data(), name.size(), device);
  SE_CUDA_CALL(DeviceTotalMem, &memory_size, device);
  const auto get = [device](CUdevice_attribute attribute) {
    return static_cast<uint32_t>(Attribute(device, attribute));
  };

  SE_DeviceInfo info{};
  info.struct_size = out->struct_size;
  int node = -1;
  if (cu.DeviceGetAttribute(&node, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, device) ==
          CUDA_SUCCESS &&
      node >= 0) {
    info.numa_node = SE_NUMA_NODE(node);
  }
  info.description = name.data();
  info.module_formats = kModuleFormats;
  info.flags = SE_DEVICE_RAW_ADDRESSES;
  info.dlpack_device_type = 2;  // kDLCUDA
  info.memory_size = memory_size;
  info.alignment = kAlignment;
  info.max_local_memory =
      get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  info.compute_units = get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  info.max_group_items = get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  info.max_group_size[0] = get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X);
  info.max_group_size[1] = get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y);
  info.max_group_size[2] = get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z);
  info.max_groups[0] = get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X);
  info.max_groups[1] = get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y);
  info.max_groups[2] = get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z);
  std::memcpy(out, &info, std::min<uint64_t>(out->struct_size, sizeof(info)));
  return SE_OK;
}

void CloseDevice(SE_DriverDevice* handle) {
  const std::unique_ptr<SE_DriverDevice> device(handle);
  if (device->own_stream != nullptr) {
    GiveBack(device->context, cu.StreamDestroy, device->own_stream);
  }
  if (device->context != nullptr) cu.DevicePrimaryCtxRelease(device->handle);
}

SE_Code OpenDevice(uint32_t ordinal, SE_DriverDevice** out, SE_Error* error) {
  static constinit std::atomic<uint64_t> openings = 0;
  kit::ExitGuard::Arm();
  std::unique_ptr<SE_DriverDevice, decltype(&CloseDevice)> device(
      std::make_unique<SE_DriverDevice>().release(), CloseDevice);
  device->ordinal = static_cast<int>(ordinal);
  device->serial = ++openings;
  if (cu.HasVirtualMemory())
    device->page_size = kVirtualGroup.page_size(ordinal);
  SE_CUDA_CALL(DeviceGet, &device->handle, device->ordinal);
  CUcontext primary = nullptr;
  SE_CUDA_CALL(DevicePrimaryCtxRetain, &primary, device->handle);
  device->context = primary;

  const ScopedContext context(primary);
  SE_CUDA_RETURN_IF_ERROR(context.Check(error));
  CUstream stream = nullptr;
  SE_CUDA_CALL(StreamCreateWithPriority, &stream, CU_STREAM_NON_BLOCKING, 0);
  device->own_stream = stream;
  *out = device.release();
  return SE_OK;
}

const void* GetGroup(uint32_t ordinal, const char* group) {
  const std::string_view name = group;
  if (name == SE_GROUP_QUEUES) return &kQueueGroup;
  if (name == SE_GROUP_NATIVE) return &kNativeGroup;
  if (name == SE_GROUP_KERNELS) return &kKernelGroup;
  if (name == SE_GROUP_TRANSFER) return &kTransferGroup;
  if (name == SE_GROUP_PEER) return &kPeerGroup;
  if (name == SE_GROUP_GRAPHS && cu.HasGraphs()) return &kGraphGroup;
  if (name == SE_GROUP_VIRTUAL && cu.HasVirtualMemory()) return &kVirtualGroup;
  CUdevice device = 0;
  if (name != SE_GROUP_PINNED ||
      cu.DeviceGet(&device, static_cast<int>(ordinal)) != CUDA_SUCCESS) {
    return nullptr;
  }
  return Attribute(device, CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED) != 0
             ? &kRegisteringPinnedGroup
             : &kAllocatingPinnedGroup;
}

SE_DriverFn MakeTable() {
  SE_DriverFn table{};
  table.struct_size = sizeof(table);
  table.major = SE_ABI_MAJOR;
  table.minor = SE_ABI_MINOR;
  table.name = "cuda";
  table.version = SE_RUNTIME_VERSION;
  table.concurrency = SE_CONCURRENCY_FREE;
  table.count_devices = Guarded<CountDevices>;
  table.describe_device = Guarded<DescribeDevice>;
  table.open_device = Guarded<OpenDevice>;
  table.close_device = CloseDevice;
  table.get_group = GetGroup;
  AddMemoryEntries(table);
  return table;
}

}  // namespace

const char* Setting(const char* name) {
  return runtime.load()->get_setting(name);
}

int Attribute(CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  return cu.DeviceGetAttribute(&value, attribute, device) == CUDA_SUCCESS
             ? value
             : 0;
}

SE_Code Fail(SE_Code code, std::string_view message, SE_Error* error) {
  const auto size = std::min<size_t>(message.size(), error->message_capacity);
  std::snprintf(error->message, error->message_capacity, "%.*s",
                static_cast<int>(size), message.data());
  return code;
}

SE_Code Fail(const char* call, CUresult result, SE_Error* error,
             std::string_view detail) {
  error->native_code = result;
  const bool lost = IsSticky(result);
  if (lost) error->flags |= SE_ERROR_DEVICE_LOST;
  std::string message = std::string(call) + " gave " + cu.Explain(result);
  if (lost) {
    message +=
        "; earlier work may be the cause, and CUDA recovers only in a new "
        "process";
  }
  if (!detail.empty()) message.append(": ").append(detail);
  const kit::Limit limit = LimitBehind(result);
  message.append(limit.separator()).append(limit.text());
  return Fail(limit ? SE_RESOURCE_EXHAUSTED : CodeOf(result), message, error);
}

}  // namespace se::cuda

SE_Code SE_InitDriver(const SE_DriverParams* params, const SE_DriverFn** driver,
                      SE_Error* /*error*/) {
  static const SE_DriverFn table = se::cuda::MakeTable();
  se::cuda::runtime = params;
  *driver = &table;
  return SE_OK;
}
