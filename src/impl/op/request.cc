#include "impl/op/request.h"

#include <cstring>

#include "absl/strings/str_cat.h"
#include "impl/base/sized_struct.h"
#include "impl/base/status.h"
#include "impl/base/text.h"

namespace se::impl {

bool Overlap(const Location& a, uint64_t a_size, const Location& b,
             uint64_t b_size) {
  const auto meet = [&](uint64_t x, uint64_t y) {
    return a_size != 0 && b_size != 0 &&
           (x < y ? y - x < a_size : x - y < b_size);
  };
  if (a.host != nullptr && b.host != nullptr) {
    return meet(reinterpret_cast<uintptr_t>(a.host),
                reinterpret_cast<uintptr_t>(b.host));
  }
  return a.device == b.device && a.place.memory == b.place.memory &&
         meet(a.place.offset, b.place.offset);
}

namespace {

SE_COLD absl::Status Overlapping(uint64_t size, const BufferRef& named) {
  return Invalid("the source and the destination (", size,
                 " bytes each) overlap in ", named.Describe(),
                 "; copy through a second buffer");
}

// `named` is one of the two sides.
absl::StatusOr<CopyOp> CheckedCopy(const Location& destination,
                                   uint64_t destination_size,
                                   const Location& source, uint64_t source_size,
                                   const BufferRef& named) {
  if (destination_size != source_size) {
    return Invalid("the destination has ", destination_size,
                   " bytes but the source has ", source_size,
                   "; slice the larger one");
  }
  if (Overlap(destination, source_size, source, source_size)) {
    return Overlapping(source_size, named);
  }
  return CopyOp{destination, source, source_size};
}

absl::StatusOr<Location> PlainHost(const void* address, uint64_t size,
                                   const char* role) {
  if (size != 0) SE_RETURN_IF_ERROR(CheckNotNull(address, role));
  return Location{.device = nullptr,
                  .place = {},
                  .host = static_cast<std::byte*>(const_cast<void*>(address))};
}

}  // namespace

absl::Status OpRequest::Read(const SE_OpOptions& theirs, uint32_t known_flags) {
  SE_OpOptions options;
  const absl::Status readable = ReadRequest(&theirs, "SE_OpOptions", &options);
  destructor = Destructor(options.destructor, options.destructor_data);
  SE_RETURN_IF_ERROR(readable);
  SE_RETURN_IF_ERROR(CheckFlags(options.flags, known_flags, "options.flags"));
  flags = options.flags;
  SE_ASSIGN_OR_RETURN(label, ReadLabel(options.label));

  if (options.use_count > SE_MAX_BUFFER_USES) {
    return Invalid("options.use_count is ", options.use_count,
                   "; the limit is ", SE_MAX_BUFFER_USES);
  }
  for (uint32_t i = 0; i < options.use_count; ++i) {
    SE_RETURN_IF_ERROR(CheckNotNull(options.uses, "options.uses"));
    const SE_BufferUse& use = options.uses[i];
    absl::Status status = CheckFlags(use.reserved, 0, "reserved");
    if (status.ok()) status = Use(&use.memory, use.access, "memory");
    if (!status.ok())
      return Prefix(absl::StrCat("options.uses[", i, "]"), status);
  }
  return absl::OkStatus();
}

absl::Status OpRequest::Use(const SE_DeviceMemoryBase* slice, uint32_t access,
                            const char* role) {
  if (access > SE_ACCESS_WRITE) {
    return Invalid(role, " has the unknown access ", access);
  }
  BufferAccess& added = accesses.emplace_back();
  added.access = access;
  return added.buffer.Acquire(slice, role, takes_slots);
}

absl::Status OpRequest::UseOn(const Device& device,
                              const SE_DeviceMemoryBase* slice, uint32_t access,
                              const char* role) {
  SE_RETURN_IF_ERROR(Use(slice, access, role));
  const BufferRef& buffer = Latest();
  if (!buffer.pinned() && buffer.location().device == &device) {
    return absl::OkStatus();
  }
  return Invalid(role, " is in ", buffer.Describe(), ", which is ",
                 buffer.pinned() ? "pinned host memory" : "memory of ",
                 buffer.pinned() ? "" : buffer.location().device->name(),
                 "; copy it to ", device.name(), " first");
}

absl::StatusOr<CopyOp> OpRequest::CopyOfLatestTwo() const {
  const BufferRef& destination = Latest(1);
  const BufferRef& source = Latest();
  return CheckedCopy(destination.location(), destination.size(),
                     source.location(), source.size(), source);
}

absl::StatusOr<CopyOp> OpRequest::Copy(const SE_DeviceMemoryBase* destination,
                                       const SE_DeviceMemoryBase* source) {
  SE_RETURN_IF_ERROR(Use(destination, SE_ACCESS_WRITE, "destination"));
  SE_RETURN_IF_ERROR(Use(source, SE_ACCESS_READ, "source"));
  return CopyOfLatestTwo();
}

absl::StatusOr<CopyOp> OpRequest::SendRecvLocal(
    const Device& device, const SE_DeviceMemoryBase* send_buffer,
    const SE_DeviceMemoryBase* recv_buffer) {
  SE_RETURN_IF_ERROR(
      UseOn(device, recv_buffer, SE_ACCESS_WRITE, "recv_buffer"));
  SE_RETURN_IF_ERROR(UseOn(device, send_buffer, SE_ACCESS_READ, "send_buffer"));
  return CopyOfLatestTwo();
}

absl::StatusOr<CopyOp> OpRequest::CopyFromHost(
    const SE_DeviceMemoryBase* destination, const void* source, uint64_t size) {
  SE_RETURN_IF_ERROR(Use(destination, SE_ACCESS_WRITE, "destination"));
  SE_ASSIGN_OR_RETURN(const Location host, PlainHost(source, size, "source"));
  return CheckedCopy(Latest().location(), Latest().size(), host, size,
                     Latest());
}

absl::StatusOr<CopyOp> OpRequest::CopyToHost(
    void* destination, uint64_t size, const SE_DeviceMemoryBase* source) {
  SE_RETURN_IF_ERROR(Use(source, SE_ACCESS_READ, "source"));
  SE_ASSIGN_OR_RETURN(const Location host,
                      PlainHost(destination, size, "destination"));
  return CheckedCopy(host, size, Latest().location(), Latest().size(),
                     Latest());
}

absl::StatusOr<FillOp> OpRequest::Fill(const SE_DeviceMemoryBase* destination,
                                       const void* pattern,
                                       uint32_t pattern_size) {
  SE_RETURN_IF_ERROR(Use(destination, SE_ACCESS_WRITE, "destination"));
  SE_RETURN_IF_ERROR(CheckNotNull(pattern, "pattern"));
  if (pattern_size != 1 && pattern_size != 2 && pattern_size != 4) {
    return Invalid("pattern_size is ", pattern_size, "; it must be 1, 2 or 4");
  }
  const SE_DeviceMemoryBase& slice = Latest().slice();
  if ((slice.offset | slice.size) % pattern_size != 0) {
    return Invalid("a pattern of ", pattern_size,
                   " bytes must divide the offset (", slice.offset,
                   ") and the size (", slice.size, ") of the slice of ",
                   Latest().Describe());
  }
  FillOp fill{Latest().location(), slice.size, 0, pattern_size};
  std::memcpy(&fill.pattern, pattern, pattern_size);
  return fill;
}

absl::StatusOr<LaunchOp> OpRequest::Launch(
    const Device& device, Kernel& kernel, const SE_LaunchDims& dims,
    absl::Span<const SE_KernelArg> args) {
  if (&kernel.module().device() != &device) {
    return Invalid("it was loaded on ", kernel.module().device().name(),
                   ", not on ", device.name());
  }
  if (args.size() > SE_MAX_KERNEL_ARGS) {
    return Invalid("it got ", args.size(), " arguments; the limit is ",
                   SE_MAX_KERNEL_ARGS);
  }
  if (!args.empty()) SE_RETURN_IF_ERROR(CheckNotNull(args.data(), "args"));
  SE_ASSIGN_OR_RETURN(const SE_LaunchDims grid, kernel.CheckDims(dims));
  SE_RETURN_IF_ERROR(kernel.CheckArgs(args));

  first_arg_access_ = accesses.size();
  const uint32_t alignment = kernel.info().buffer_alignment;
  for (size_t i = 0; i < args.size(); ++i) {
    if (args[i].kind != SE_ARG_BUFFER) continue;
    absl::Status status =
        UseOn(device, &args[i].memory, args[i].access, "memory");
    if (status.ok() && Latest().size() != 0 &&
        Latest().location().place.offset % alignment != 0) {
      status = Invalid("the slice at offset ", Latest().slice().offset, " of ",
                       Latest().Describe(), " is not aligned to the ",
                       alignment, " bytes that ", device.name(), " needs");
    }
    if (!status.ok()) return Prefix(absl::StrCat("argument ", i), status);
  }
  return LaunchOp{Ref<Kernel>::Share(&kernel), grid, {}, {}};
}

size_t OpRequest::LaunchTailSize(const Kernel& kernel,
                                 absl::Span<const SE_KernelArg> args) {
  size_t size = Op::Aligned(args.size() * sizeof(SE_DriverArg)) +
                Op::Aligned(kernel.name().size());
  for (const SE_KernelArg& arg : args) {
    if (arg.kind == SE_ARG_SCALAR) size += Op::Aligned(arg.size);
  }
  return size;
}

void OpRequest::WriteLaunchTail(absl::Span<const SE_KernelArg> args,
                                LaunchOp& launch, std::byte* tail) const {
  auto* out = reinterpret_cast<SE_DriverArg*>(tail);
  launch.args = {out, args.size()};
  tail += Op::Aligned(args.size() * sizeof(SE_DriverArg));
  const auto keep = [&tail](const void* data, size_t size) {
    return std::memcpy(std::exchange(tail, tail + Op::Aligned(size)), data,
                       size);
  };

  size_t next_access = first_arg_access_;
  for (const SE_KernelArg& arg : args) {
    *out = {arg.kind, 0, nullptr, nullptr, 0, arg.size};
    if (arg.kind == SE_ARG_SCALAR) out->data = keep(arg.data, arg.size);
    if (arg.kind == SE_ARG_BUFFER) {
      const BufferRef& buffer = accesses[next_access++].buffer;
      out->access = arg.access;
      out->size = buffer.size();
      if (out->size != 0) {
        out->memory = buffer.location().place.memory;
        out->offset = buffer.location().place.offset;
      }
    }
    ++out;
  }
  const std::string& name = launch.kernel->name();
  launch.name = {static_cast<const char*>(keep(name.data(), name.size())),
                 name.size()};
}

}  // namespace se::impl
