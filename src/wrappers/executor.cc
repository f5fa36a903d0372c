#include "se_cpp/executor.h"

#include <cstddef>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "call.h"
#include "options.h"
#include "se_cpp/macros.h"

namespace se {

using internal::Sized;

bool HasModuleFormat(const DeviceInfo& device, absl::string_view format) {
  for (const absl::string_view listed :
       absl::StrSplit(device.module_formats, ',', absl::SkipWhitespace())) {
    if (absl::StripAsciiWhitespace(listed) == format) return true;
  }
  return false;
}

absl::StatusOr<Executor> Executor::Adopt(const SE_ExecutorApiFn* api,
                                         SE_Executor* handle) {
  Executor executor(api, handle);
  SE_ASSIGN_OR_RETURN(executor.device_allocator_,
                      executor.GetAllocator(MemoryKind::kDevice));
  SE_ASSIGN_OR_RETURN(executor.pinned_allocator_,
                      executor.GetAllocator(MemoryKind::kPinned));
  return executor;
}

absl::StatusOr<Executor> Executor::Share() const {
  SE_RETURN_IF_ERROR(internal::Retain(api(), handle()));
  return Adopt(api(), handle());
}

absl::StatusOr<DeviceInfo> Executor::Describe() const {
  auto info = Sized<DeviceInfo>();
  SE_RETURN_IF_ERROR(SE_CALL(api(), Executor_Describe, handle(), &info));
  return info;
}

absl::StatusOr<MemoryUsage> Executor::GetMemoryUsage() const {
  MemoryUsage usage;
  SE_RETURN_IF_ERROR(SE_CALL(api(), Executor_MemoryUsage, handle(),
                             &usage.free_bytes, &usage.total_bytes));
  return usage;
}

absl::Status Executor::SynchronizeAll(absl::Duration timeout) const {
  return SE_CALL(api(), Executor_SynchronizeAll, handle(),
                 internal::ToTimeout(timeout));
}

absl::Status Executor::FlushTrace() const {
  return SE_CALL(api(), Executor_FlushTrace, handle());
}

absl::StatusOr<Stream> Executor::CreateStream(
    const StreamOptions& options) const {
  auto raw = Sized<SE_StreamOptions>();
  raw.name = options.name;
  raw.priority = static_cast<int32_t>(options.priority);
  raw.max_pending = options.max_pending;
  raw.enqueue_timeout_ns = internal::ToTimeoutField(options.enqueue_timeout);
  SE_Stream* stream = nullptr;
  SE_RETURN_IF_ERROR(SE_CALL(api(), Stream_Create, handle(), &raw, &stream));
  return Stream(api(), stream);
}

absl::StatusOr<StreamPool> Executor::CreateStreamPool(
    const StreamPoolOptions& options) const {
  auto raw = Sized<SE_StreamPoolOptions>();
  raw.name = options.name;
  raw.max_idle = options.max_idle;
  raw.flags = options.timed ? 0 : SE_STREAM_POOL_UNTIMED;
  SE_StreamPool* pool = nullptr;
  SE_RETURN_IF_ERROR(SE_CALL(api(), StreamPool_Create, handle(), &raw, &pool));
  return StreamPool(api(), pool);
}

absl::StatusOr<Event> Executor::CreateEvent() const {
  SE_Event* event = nullptr;
  SE_RETURN_IF_ERROR(SE_CALL(api(), Event_Create, handle(), &event));
  return Event(api(), event);
}

absl::StatusOr<Timer> Executor::CreateTimer() const {
  SE_Timer* timer = nullptr;
  SE_RETURN_IF_ERROR(SE_CALL(api(), Timer_Create, handle(), &timer));
  return Timer(api(), timer);
}

absl::StatusOr<Allocator> Executor::GetAllocator(MemoryKind kind) const {
  SE_Allocator* allocator = nullptr;
  SE_RETURN_IF_ERROR(SE_CALL(api(), Executor_GetAllocator, handle(),
                             static_cast<uint32_t>(kind), &allocator));
  return Allocator(api(), allocator);
}

absl::StatusOr<Allocator> Executor::CreateAllocator(
    const AllocatorOptions& options) const {
  internal::RawAllocatorOptions raw(options, options.kind);
  SE_Allocator* allocator = nullptr;
  SE_RETURN_IF_ERROR(
      SE_CALL(api(), Allocator_Create, handle(), raw.Hand(), &allocator));
  return Allocator(api(), allocator);
}

absl::Status Executor::CopyRaw(const Raw& destination,
                               const Raw& source) const {
  return SE_CALL(api(), Executor_Copy, handle(), &destination, &source);
}

absl::Status Executor::CopyFromHostRaw(const Raw& destination,
                                       const void* source,
                                       uint64_t size) const {
  return SE_CALL(api(), Executor_CopyFromHost, handle(), &destination, source,
                 size);
}

absl::Status Executor::CopyToHostRaw(void* destination, uint64_t size,
                                     const Raw& source) const {
  return SE_CALL(api(), Executor_CopyToHost, handle(), destination, size,
                 &source);
}

absl::StatusOr<Module> Executor::LoadModule(const char* format,
                                            absl::string_view bytes) const {
  SE_Module* module = nullptr;
  SE_RETURN_IF_ERROR(SE_CALL(api(), Module_Load, handle(), format, bytes.data(),
                             bytes.size(), &module));
  return Module(api(), module);
}

absl::StatusOr<Module> Executor::LoadHostModule(
    absl::Span<const SE_HostKernel> kernels) const {
  return LoadModule(SE_FORMAT_HOST_TABLE,
                    {reinterpret_cast<const char*>(kernels.data()),
                     kernels.size() * sizeof(SE_HostKernel)});
}

absl::StatusOr<Kernel> Module::GetKernel(const char* name) const {
  SE_Kernel* kernel = nullptr;
  SE_RETURN_IF_ERROR(SE_CALL(api(), Module_GetKernel, handle(), name, &kernel));
  return Kernel(api(), kernel);
}

absl::StatusOr<KernelInfo> Kernel::Describe() const {
  auto info = Sized<KernelInfo>();
  SE_RETURN_IF_ERROR(SE_CALL(api(), Kernel_Describe, handle(), &info));
  return info;
}

absl::StatusOr<Extension> Executor::GetExtension(const char* name) const {
  Extension extension;
  SE_RETURN_IF_ERROR(SE_CALL(api(), Executor_GetExtension, handle(), name,
                             &extension.table, &extension.device));
  return extension;
}

absl::StatusOr<void*> Executor::GetNativeContext() const {
  void* context = nullptr;
  SE_RETURN_IF_ERROR(
      SE_CALL(api(), Executor_GetNativeContext, handle(), &context));
  return context;
}

absl::StatusOr<DeviceMemory<std::byte>> Executor::ImportBytes(
    NativeMemory native, const ImportOptions& options) const {
  native.struct_size = sizeof(native);
  internal::RawImportOptions raw(options);
  Raw memory = {};
  SE_RETURN_IF_ERROR(
      SE_CALL(api(), Memory_Import, handle(), &native, raw.Hand(), &memory));
  return DeviceMemory<std::byte>(api(), memory);
}

absl::StatusOr<Stream> Executor::ImportStream(
    void* native_stream, const ImportOptions& options) const {
  internal::RawImportOptions raw(options);
  SE_Stream* stream = nullptr;
  SE_RETURN_IF_ERROR(SE_CALL(api(), Stream_Import, handle(), native_stream,
                             raw.Hand(), &stream));
  return Stream(api(), stream);
}

absl::StatusOr<Event> Executor::ImportEvent(
    void* native_event, const ImportOptions& options) const {
  internal::RawImportOptions raw(options);
  SE_Event* event = nullptr;
  SE_RETURN_IF_ERROR(
      SE_CALL(api(), Event_Import, handle(), native_event, raw.Hand(), &event));
  return Event(api(), event);
}

}  // namespace se
