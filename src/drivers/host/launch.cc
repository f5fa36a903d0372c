#include "launch.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <mutex>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "errors.h"
#include "regions.h"

namespace se::host {
namespace {

struct alignas(64) Line {
  std::byte bytes[64];
};

// A launch with more arguments allocates.
using HostArgs = absl::InlinedVector<SE_HostArg, 32>;

uint64_t LinesFor(const SE_DriverArg& arg) {
  if (arg.kind != SE_ARG_LOCAL) return 0;
  return (arg.size + sizeof(Line) - 1) / sizeof(Line);
}

// A thread runs one workgroup at a time, so they can all use the same memory.
Line* LocalMemoryOfThread(uint64_t lines) {
  if (lines == 0) return nullptr;
  thread_local std::vector<Line> memory;
  if (memory.size() < lines) memory = std::vector<Line>(lines);
  return memory.data();
}

// The arguments as the workgroups of the calling thread see them.
HostArgs Resolve(absl::Span<const SE_DriverArg> args) {
  uint64_t lines = 0;
  for (const SE_DriverArg& arg : args) lines += LinesFor(arg);
  Line* local = LocalMemoryOfThread(lines);

  HostArgs resolved;
  for (const SE_DriverArg& arg : args) {
    void* data = nullptr;
    if (arg.kind == SE_ARG_SCALAR) {
      data = const_cast<void*>(arg.data);
    } else if (arg.kind == SE_ARG_LOCAL) {
      data = local;
      local += LinesFor(arg);
    } else if (arg.memory != nullptr) {
      data = AddressOf(arg.memory, arg.offset);
    }
    resolved.push_back({data, arg.size});
  }
  return resolved;
}

// Workgroups are numbered with the first dimension running fastest.
class Grid {
 public:
  Grid(const Kernel& kernel, const SE_LaunchDims& dims,
       absl::Span<const SE_DriverArg> args, SE_Error* error)
      : kernel_(kernel), dims_(dims), args_(args), error_(error) {}

  // An SE_RangeFn.
  static void Run(void* grid, uint64_t begin, uint64_t end) {
    static_cast<Grid*>(grid)->RunGroups(begin, end);
  }

  SE_Code code() const { return code_; }

 private:
  static constexpr size_t kMessageCapacity = 1024;

  void RunGroups(uint64_t begin, uint64_t end) {
    SE_HostKernelCall call{};
    call.struct_size = sizeof(call);
    std::copy_n(dims_.groups, 3, call.groups);
    std::copy_n(dims_.group_size, 3, call.group_size);
    if (begin != 0) {
      call.group[0] = begin % call.groups[0];
      call.group[1] = begin / call.groups[0] % call.groups[1];
      call.group[2] = begin / call.groups[0] / call.groups[1];
    }

    char message[kMessageCapacity];
    SE_Error error{sizeof(error), message, kMessageCapacity, 0, 0};
    uint64_t index = begin;
    const SE_Code code = Catching(&error, [&] {
      const HostArgs args = Resolve(args_);
      call.args = args.data();
      call.arg_count = args.size();
      for (; index < end && !FailedBefore(index); ++index, Advance(call)) {
        message[0] = '\0';
        error.native_code = 0;
        const SE_Code result = kernel_.function(&call, &error);
        if (result != SE_OK) return result;
      }
      return SE_OK;
    });
    if (code != SE_OK) {
      message[kMessageCapacity - 1] = '\0';
      Fail(index, call, code, message, error.native_code);
    }
  }

  static void Advance(SE_HostKernelCall& call) {
    for (int axis = 0; axis < 3; ++axis) {
      if (++call.group[axis] < call.groups[axis]) return;
      call.group[axis] = 0;
    }
  }

  bool FailedBefore(uint64_t index) const {
    return first_failure_.load(std::memory_order_relaxed) < index;
  }

  // The kernel's flags are dropped: it cannot declare the device lost.
  void Fail(uint64_t index, const SE_HostKernelCall& call, SE_Code code,
            const char* message, int64_t native_code) {
    const std::lock_guard lock(mutex_);
    if (FailedBefore(index)) return;
    first_failure_.store(index, std::memory_order_relaxed);
    code_ = code;
    error_->native_code = native_code;
    std::snprintf(error_->message, error_->message_capacity,
                  "kernel \"%.100s\", workgroup (%u, %u, %u): %s",
                  kernel_.name.c_str(), call.group[0], call.group[1],
                  call.group[2],
                  *message != '\0' ? message : "no reason given");
  }

  const Kernel& kernel_;
  const SE_LaunchDims& dims_;
  const absl::Span<const SE_DriverArg> args_;

  std::atomic<uint64_t> first_failure_{UINT64_MAX};
  std::mutex mutex_;  // for recording a failure
  SE_Code code_ = SE_OK;
  SE_Error* error_;
};

}  // namespace

SE_Code RunKernel(const SE_DriverParams& runtime, const Kernel& kernel,
                  const SE_LaunchDims& dims,
                  absl::Span<const SE_DriverArg> args, SE_Error* error) {
  const uint64_t count =
      uint64_t{dims.groups[0]} * dims.groups[1] * dims.groups[2];
  Grid grid(kernel, dims, args, error);
  if (count == 1) {
    Grid::Run(&grid, 0, 1);
  } else {
    runtime.parallel_for(count, Grid::Run, &grid);
  }
  return grid.code();
}

}  // namespace se::host
