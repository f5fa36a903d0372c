// An in-order queue on PoCL's CPU device. Native kernels are its host
// functions.
#include <CL/cl.h>

#include <array>
#include <string_view>
#include <utility>

#include "side.h"
#include "stream_cases.h"

namespace se::bench {
namespace {

void Check(cl_int code) {
  if (code != CL_SUCCESS) Fail("OpenCL error " + std::to_string(code));
}

template <typename Function, typename... Args>
auto Make(Function function, Args... args) {
  cl_int code = CL_SUCCESS;
  auto object = function(args..., &code);
  Check(code);
  return object;
}

cl_device_id FindDevice() {
  std::array<cl_platform_id, 16> platforms{};
  clGetPlatformIDs(platforms.size(), platforms.data(), nullptr);
  for (cl_platform_id platform : platforms) {
    if (platform == nullptr) break;
    char name[256] = {};
    Check(clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof(name), name,
                            nullptr));
    if (name != std::string_view("Portable Computing Language")) continue;
    cl_device_id device = nullptr;
    Check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, nullptr));
    return device;
  }
  Fail("PoCL is not among the OpenCL platforms; install pocl-opencl-icd");
}

struct Device {
  static const Device& Get() {
    static const Device device;
    return device;
  }

  cl_device_id id = FindDevice();
  cl_context context = Make(clCreateContext, nullptr, 1, &id, nullptr, nullptr);
};

class Stream {
 public:
  struct Buffer {
    cl_mem memory;
    size_t size;
  };

  void Call() { Enqueue(nullptr, nullptr); }
  // The event goes into the next call's wait list, which saves a barrier.
  void Hop(Stream& next) {
    cl_event after = std::exchange(after_, nullptr);
    Enqueue(after, &next.after_);
    if (after != nullptr) Check(clReleaseEvent(after));
    Check(clFlush(queue_));  // OpenCL requires it of a wait across queues
  }
  void Wait() { Check(clFinish(queue_)); }

  static Buffer Allocate(size_t size, char fill) {
    std::vector<char> bytes(size, fill);
    return {Make(clCreateBuffer, Device::Get().context, CL_MEM_COPY_HOST_PTR,
                 size, bytes.data()),
            size};
  }
  void Copy(const Buffer& to, const Buffer& from) {
    Check(clEnqueueCopyBuffer(queue_, from.memory, to.memory, 0, 0, to.size, 0,
                              nullptr, nullptr));
  }
  char LastByte(const Buffer& buffer) {
    char byte = 0;
    Check(clEnqueueReadBuffer(queue_, buffer.memory, CL_TRUE, buffer.size - 1,
                              1, &byte, 0, nullptr, nullptr));
    return byte;
  }

 private:
  void Enqueue(cl_event after, cl_event* done) {
    const bool waits = after != nullptr;
    Check(clEnqueueNativeKernel(
        queue_, [](void*) {}, nullptr, 0, 0, nullptr, nullptr, waits ? 1 : 0,
        waits ? &after : nullptr, done));
  }

  cl_command_queue queue_ =
      Make(clCreateCommandQueue, Device::Get().context, Device::Get().id, 0);
  cl_event after_ = nullptr;
};

std::string Version() {
  char version[256] = {};
  Check(clGetDeviceInfo(FindDevice(), CL_DRIVER_VERSION, sizeof(version),
                        version, nullptr));
  return version;
}

// With the others' batches a sample would take many seconds.
constexpr int kQueued = 2000;

}  // namespace

Side ThisSide() {
  return {
      .version = Version,
      .cases =
          {
              {"enqueue", Enqueue<Stream, kQueued>},
              {"round_trip", RoundTrip<Stream>},
              {"round_trip_idle", RoundTripIdle<Stream>},
              {"event_hop", EventHop<Stream, kQueued>},
              {"copy_4k", Copy4k<Stream, kQueued>},
              {"copy_64m", Copy64m<Stream>},
          },
  };
}

}  // namespace se::bench
