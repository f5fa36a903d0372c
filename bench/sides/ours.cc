// The runtime, through its table and with default options.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <semaphore>

#include "allocator_cases.h"
#include "api.h"
#include "batch_cases.h"
#include "kernel_case.h"
#include "load_cases.h"
#include "side.h"
#include "stream_cases.h"

namespace se::bench {
namespace {

SE_Executor* Executor() {
  static SE_Executor* const executor = [] {
    SE_Executor* opened = nullptr;
    Check(Api().Executor_Open(nullptr, &opened));
    return opened;
  }();
  return executor;
}

template <typename T>
T* HostAddress(const SE_DeviceMemoryBase& memory) {
  SE_MemoryInfo info{};
  info.struct_size = sizeof(info);
  Check(Api().Memory_Describe(&memory, &info));
  return static_cast<T*>(info.host_address);
}

class Heap {
 public:
  using Block = SE_DeviceMemoryBase;

  Heap() {
    Check(api_.Executor_GetAllocator(Executor(), SE_MEMORY_DEVICE, &pool_));
  }
  void Allocate(size_t size, Block& block) {
    Check(api_.Allocator_Allocate(pool_, size, nullptr, &block));
  }
  void Free(const Block& block) { Check(api_.Memory_Free(&block)); }

 private:
  const SE_ExecutorApiFn& api_ = Api();
  SE_Allocator* pool_ = nullptr;
};

class Stream {
 public:
  using Buffer = SE_DeviceMemoryBase;

  explicit Stream(const SE_StreamOptions* options = nullptr) {
    Check(api_.Stream_Create(Executor(), options, &stream_));
  }
  SE_Stream* get() const { return stream_; }

  void Call() {
    Check(api_.Stream_EnqueueHostFunction(
        stream_, [](void*, SE_Error*) { return SE_OK; }, nullptr, nullptr));
  }
  void Hop(Stream& next) {
    if (event_ == nullptr) Check(api_.Event_Create(Executor(), &event_));
    Call();
    Check(api_.Stream_RecordEvent(stream_, event_));
    Check(api_.Stream_WaitEvent(next.stream_, event_, nullptr));
  }
  void Wait() { Check(api_.Stream_Synchronize(stream_, SE_WAIT_FOREVER)); }

  static Buffer Allocate(size_t size, char fill) {
    Buffer buffer;
    Heap().Allocate(size, buffer);
    std::memset(HostAddress<char>(buffer), fill, size);
    return buffer;
  }
  void Copy(const Buffer& to, const Buffer& from) {
    Check(api_.Stream_Copy(stream_, &to, &from, nullptr));
  }
  static char LastByte(const Buffer& buffer) {
    return HostAddress<char>(buffer)[buffer.size - 1];
  }

 private:
  const SE_ExecutorApiFn& api_ = Api();
  SE_Stream* stream_ = nullptr;
  SE_Event* event_ = nullptr;
};

// Holds a stream back until it is opened.
class Gate {
 public:
  explicit Gate(Stream& stream, const SE_OpOptions* options = nullptr)
      : stream_(stream) {
    const SE_HostFn hold = [](void* gate, SE_Error*) {
      static_cast<Gate*>(gate)->open_.acquire();
      return SE_OK;
    };
    Check(Api().Stream_EnqueueHostFunction(stream.get(), hold, this, options));
  }
  void OpenAndWait() {
    open_.release();
    stream_.Wait();
  }

 private:
  Stream& stream_;
  std::binary_semaphore open_{0};
};

// Without a warm-up: growing the queue is part of the cost.
Figures Depth(uint64_t depth) {
  SE_StreamOptions options{};
  options.struct_size = sizeof(options);
  options.max_pending = depth + 1;
  Stream stream(&options);
  CallAndWait(stream);
  const MemoryMeter memory;
  Gate gate(stream);
  const int64_t ns = TimeOnce([&] {
    for (uint64_t i = 0; i < depth; ++i) stream.Call();
    gate.OpenAndWait();
  });
  return {{"ns", static_cast<double>(ns) / depth},
          {"bytes", memory.PeakBytes()}};
}

// Reuses, in a stream's order, a block that the stream has yet to finish with.
Figures AllocPending(uint64_t size) {
  const SE_ExecutorApiFn& api = Api();
  Stream stream;
  SE_BufferUse use{};
  const auto allocate = [&] {
    Check(api.Stream_AllocateTemporary(stream.get(), size, 1, nullptr,
                                       &use.memory));
  };
  allocate();
  SE_OpOptions options{};
  options.struct_size = sizeof(options);
  options.uses = &use;
  options.use_count = 1;
  Gate gate(stream, &options);
  const double ns = TimePerStep(kPairs, [&] {
    for (int i = 0; i < kPairs; ++i) {
      Check(api.Memory_Free(&use.memory));
      allocate();
    }
  });
  gate.OpenAndWait();
  return {{"ns", ns}};
}

// Nothing has loaded the library before a sample starts.
Figures FirstCopy() {
  const int64_t start = NowNs();
  Stream stream;
  const Stream::Buffer to = Stream::Allocate(4096, 0);
  stream.Copy(to, Stream::Allocate(4096, 1));
  stream.Wait();
  const auto ns = static_cast<double>(NowNs() - start);
  Require(Stream::LastByte(to) == 1, "the copy did not arrive");
  return {{"ns", ns}};
}

SE_Code Polynomial(const SE_HostKernelCall* call, SE_Error* /*error*/) {
  RunKernelGroup(call->group[0], static_cast<float*>(call->args[0].data),
                 static_cast<float*>(call->args[1].data));
  return SE_OK;
}

Figures HostKernel() {
  const SE_ExecutorApiFn& api = Api();
  const SE_HostKernel table = {"polynomial", Polynomial, nullptr, 0, 0};
  SE_Module* module = nullptr;
  Check(api.Module_Load(Executor(), SE_FORMAT_HOST_TABLE, &table, sizeof(table),
                        &module));
  SE_Kernel* kernel = nullptr;
  Check(api.Module_GetKernel(module, table.name, &kernel));

  const Stream::Buffer x = Stream::Allocate(kKernelItems * sizeof(float), 0);
  const Stream::Buffer y = Stream::Allocate(x.size, 0);
  const SE_KernelArg args[] = {{SE_ARG_BUFFER, SE_ACCESS_READ, nullptr, 0, x},
                               {SE_ARG_BUFFER, SE_ACCESS_WRITE, nullptr, 0, y}};
  const SE_LaunchDims dims = {1, 0, {kKernelGroups}, {}};
  Stream stream;
  return TimeKernel(HostAddress<float>(x), HostAddress<float>(y), [&] {
    Check(api.Stream_Launch(stream.get(), kernel, &dims, args, 2, nullptr));
    stream.Wait();
  });
}

// The example's whole process, from its start to its exit.
Figures Histogram() {
  std::string program = RequireVariable("BENCH_HISTOGRAM");
  std::string input = RequireVariable("BENCH_INPUT");
  char* const argv[] = {program.data(), input.data(), nullptr};
  posix_spawn_file_actions_t quiet;
  posix_spawn_file_actions_init(&quiet);
  posix_spawn_file_actions_addopen(&quiet, 1, "/dev/null", O_WRONLY, 0);
  const int64_t ns = TimeOnce([&] {
    pid_t child = 0;
    int status = 0;
    Require(posix_spawn(&child, argv[0], &quiet, nullptr, argv, environ) == 0 &&
                waitpid(child, &status, 0) == child && status == 0,
            "the histogram example failed");
  });
  return {{"ns", static_cast<double>(ns)}};
}

std::string Version() { return Api().Runtime_Version(); }

}  // namespace

Side ThisSide() {
  return {
      .version = Version,
      .cases =
          {
              {"enqueue", Enqueue<Stream>},
              {"round_trip", RoundTrip<Stream>},
              {"round_trip_idle", RoundTripIdle<Stream>},
              {"event_hop", EventHop<Stream>},
              {"copy_4k", Copy4k<Stream>},
              {"copy_64m", Copy64m<Stream>},
              {"alloc", Alloc<Heap>},
              {"alloc_2_threads", AllocOnTwoThreads<Heap>},
              {"alloc_10k_live", Alloc10kLive<Heap>},
              {"first_copy", FirstCopy},
              {"host_kernel", HostKernel},
              {"histogram", Histogram},
              {"submit", CallersCost<&Batch::Submit>},
              {"replay", EndToEnd<&Batch::Submit>},
              {"round_trip_tail", RoundTripTail<Stream>},
              {"paced", Paced<Stream>},
              {"neighbours", PacedAmongNeighbours<Stream>},
              {"streams", ManyStreams<Stream>},
              {"threads_one_stream", ThreadsOnOneStream<Stream>},
              {"threads_own_streams", ThreadsOnOwnStreams<Stream>},
              {"depth", Depth},
              {"live_buffers", LiveBuffers<Heap>},
              {"alloc_size", AllocOfSize<Heap>},
              {"alloc_pending", AllocPending},
          },
  };
}

}  // namespace se::bench
