// The device's description, and the header's conventions.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "conformance/fixture.h"

namespace se::conformance {
namespace {

CASE(device, description, "A device's description is whole and consistent.") {
  const SE_DeviceInfo& device = Device();
  EXPECT(device.description != nullptr && device.module_formats != nullptr);
  EXPECT(device.name ==
         std::string(device.driver) + ":" + std::to_string(device.ordinal));
  EXPECT(std::has_single_bit(device.alignment));
  EXPECT(device.max_alignment >= device.alignment);
  const bool has_kernels = (device.capabilities & SE_CAN_KERNELS) != 0;
  EXPECT(!has_kernels || *device.module_formats != '\0');
  const bool has_addresses = (device.flags & SE_DEVICE_RAW_ADDRESSES) != 0;
  EXPECT(has_addresses || (device.flags & SE_DEVICE_HOST_ADDRESSABLE) == 0);
}

CASE(device, listed, "The device is in the runtime's list, once.") {
  uint32_t count = 0;
  OK(Runtime_CountDevices(&count));
  auto info = Sized<SE_DeviceInfo>();
  int listings = 0;
  for (uint32_t index = 0; index < count; ++index) {
    OK(Runtime_DescribeDevice(index, &info));
    if (std::strcmp(info.name, Device().name) == 0) ++listings;
  }
  EXPECT_EQ(listings, 1);
  GIVES(SE_OUT_OF_RANGE, Runtime_DescribeDevice(count, &info));

  const std::string absent = std::string(Device().driver) + ":99999";
  auto options = Sized<SE_ExecutorOptions>();
  options.device = absent.c_str();
  Owned<SE_Executor> executor;
  GIVES(SE_NOT_FOUND, Executor_Open(&options, executor.out()));
}

CASE(device, memory_usage, "Free memory is no more than total memory.") {
  if (Device().memory_size == 0) Need(SE_CAN_MEMORY_USAGE, "memory size");
  const Buffer buffer = BufferWith(Noise(kMiB, 1));
  uint64_t free_bytes = 0;
  uint64_t total_bytes = 0;
  OK(Executor_MemoryUsage(Executor(), &free_bytes, &total_bytes));
  EXPECT(total_bytes >= buffer.size);
  EXPECT(free_bytes <= total_bytes);
}

CASE(device, executors,
     "Executors have their own allocators, and share buffers and events.") {
  for (uint8_t round = 0; round < 20; ++round) {
    const auto other = Open(Sized<SE_ExecutorOptions>());
    const Buffer buffer = NewBuffer(4096);
    EXPECT_EQ(StatsOf(AllocatorOf(other)).bytes_reserved, 0);
    const auto stream = NewStream(other);
    Fill(stream, buffer, round);
    OK(Event_Synchronize(Record(stream), Patience()));
    ExpectBytes(Read(buffer), Repeated(4096, round), "the shared buffer");
  }
}

CASE(device, reopen, "A device that was closed opens again, and works.") {
  for (uint8_t round = 0; round < 3; ++round) {
    CloseDevice();
    OpenDevice();
    EXPECT_EQ(StatsOf(AllocatorOf(Executor())).bytes_reserved, 0);
    const auto stream = NewStream();
    const Buffer buffer = NewBuffer(4096);
    Fill(stream, buffer, round);
    Synchronize(stream);
    ExpectBytes(Read(buffer), Repeated(4096, round), "after reopening");
  }
}

CASE(device, unknown_extension, "An unknown extension is UNIMPLEMENTED.") {
  const void* table = nullptr;
  void* device = nullptr;
  GIVES(SE_UNIMPLEMENTED,
        Executor_GetExtension(Executor(), "nobody.nothing", &table, &device));
}

CASE(device, fork,
     "After fork, inherited handles give an error, and the parent works on.") {
  const auto stream = NewStream();
  const Buffer buffer = NewBuffer(4096);
  const Gate gate(stream);
  Fill(stream, buffer, 7);
  gate.AwaitArrival();
  const pid_t pid = fork();
  EXPECT(pid >= 0);
  if (pid == 0) {
    const bool released = Api().Handle_Release(buffer.opaque) == nullptr;
    _exit(released ? Api().Status_Code(Api().Stream_Synchronize(stream, 0))
                   : SE_UNKNOWN);
  }
  int status = 0;
  EXPECT(waitpid(pid, &status, 0) == pid && WIFEXITED(status));
  const SE_Code code_in_child = WEXITSTATUS(status);
  EXPECT_EQ(code_in_child, SE_FAILED_PRECONDITION);
  gate.Open();
  Synchronize(stream);
  ExpectBytes(Read(buffer), Repeated(4096, 7), "the parent's buffer");
}

CASE(device, quiesce, "After Runtime_Quiesce, no code of that client starts.") {
  const Counter calls;
  auto options = Sized<SE_ExecutorOptions>();
  options.client = calls.data();
  const auto executor = Open(options);
  const auto gated = NewStream();
  const auto stream = NewStream(executor);
  const Gate gate(gated);
  OK(Stream_WaitStream(stream, gated, nullptr));
  Call(stream, [calls] { Counter::Count(calls.data()); });
  OK(Runtime_Quiesce(options.client, Patience()));
  gate.Open();
  GIVES(SE_CANCELLED, Stream_Synchronize(stream, Patience()));
  EXPECT_EQ(calls.value(), 0);
}

// The first size bytes of a struct, which end at a page that cannot be touched.
template <typename T>
T* Shortened(uint64_t size) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void* pages = mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT(pages != MAP_FAILED);
  char* end = static_cast<char*>(pages) + page;
  EXPECT(mprotect(end, page, PROT_NONE) == 0);
  std::memcpy(end - size, &size, sizeof(size));
  return reinterpret_cast<T*>(end - size);
}

// A struct as a later version might have it.
template <typename T>
struct Longer {
  explicit Longer(uint64_t tail_value) : tail(tail_value) {
    known.struct_size = sizeof(Longer);
  }
  T known = {};
  uint64_t tail;
};

// call passes an input on, and gives the status.
template <typename T, typename Function>
void CheckInput(const char* name, Function call) {
  NoteStep(name);
  for (uint64_t size = 8; size <= sizeof(T); size += 8) {
    ExpectCode(call(Shortened<T>(size)), SE_OK, name);
  }
  const Longer<T> zero_tail(0);
  ExpectCode(call(&zero_tail.known), SE_OK, name);
  const Longer<T> unknown_tail(1);
  ExpectCode(call(&unknown_tail.known), SE_INVALID_ARGUMENT, name);
}

template <typename T, typename Function>
void CheckOutput(const char* name, Function call) {
  NoteStep(name);
  for (uint64_t size = 8; size <= sizeof(T); size += 8) {
    ExpectCode(call(Shortened<T>(size)), SE_OK, name);
  }
  Longer<T> longer(1);
  ExpectCode(call(&longer.known), SE_OK, name);
  ExpectEqual(longer.tail, 0, name);
}

CASE(abi, input_sizes,
     "A shorter input takes defaults; a longer one needs a zero tail.") {
  const auto stream = NewStream();
  const auto allocator = AllocatorOf(Executor());
  const Buffer buffer = NewBuffer(64);
  OK(Runtime_Set("SE_DEVICE", Device().name));
  CheckInput<SE_ExecutorOptions>("SE_ExecutorOptions", [](auto* options) {
    return Api().Executor_Open(options, Owned<SE_Executor>().out());
  });
  CheckInput<SE_StreamOptions>("SE_StreamOptions", [](auto* options) {
    return Api().Stream_Create(Executor(), options, Owned<SE_Stream>().out());
  });
  CheckInput<SE_AllocatorOptions>("SE_AllocatorOptions", [](auto* options) {
    Owned<SE_Allocator> created;
    return Api().Allocator_Create(Executor(), options, created.out());
  });
  CheckInput<SE_StreamPoolOptions>("SE_StreamPoolOptions", [](auto* options) {
    Owned<SE_StreamPool> created;
    return Api().StreamPool_Create(Executor(), options, created.out());
  });
  CheckInput<SE_AllocateOptions>("SE_AllocateOptions", [&](auto* options) {
    Buffer created;
    return Api().Allocator_Allocate(allocator, 64, options, &created);
  });
  CheckInput<SE_OpOptions>("SE_OpOptions", [&](auto* options) {
    return Api().Stream_Fill(stream, buffer, "x", 1, options);
  });
  Synchronize(stream);
}

CASE(abi, output_sizes,
     "Output ends at the caller's size, and unknown fields become zero.") {
  const auto stream = NewStream();
  const auto allocator = AllocatorOf(Executor());
  const Buffer buffer = NewBuffer(64);
  CheckOutput<SE_DeviceInfo>("SE_DeviceInfo", [](auto* info) {
    return Api().Executor_Describe(Executor(), info);
  });
  CheckOutput<SE_DriverInfo>("SE_DriverInfo", [](auto* info) {
    return Api().Runtime_DescribeDriver(0, info);
  });
  CheckOutput<SE_StreamInfo>("SE_StreamInfo", [&](auto* info) {
    return Api().Stream_Describe(stream, info);
  });
  CheckOutput<SE_AllocatorInfo>("SE_AllocatorInfo", [&](auto* info) {
    return Api().Allocator_Describe(allocator, info);
  });
  CheckOutput<SE_AllocatorStats>("SE_AllocatorStats", [&](auto* stats) {
    return Api().Allocator_GetStats(allocator, stats);
  });
  CheckOutput<SE_MemoryInfo>("SE_MemoryInfo", [&](auto* info) {
    return Api().Memory_Describe(buffer, info);
  });
}

CASE(abi, bad_handles,
     "A null, stale, foreign or wrong-kind handle is INVALID_ARGUMENT.") {
  void* stale_stream = NewStream();
  void* stale_buffer = NewBuffer(64).opaque;
  // Their successors may well get the same slots, and the same driver handles.
  OK(Executor_SynchronizeAll(Executor(), Patience()));
  const auto stream = NewStream();
  const Buffer buffer = NewBuffer(64);
  int foreign = 0;
  for (void* bad : std::array<void*, 5>{nullptr, stale_stream, stale_buffer,
                                        &foreign, Executor()}) {
    auto* bad_stream = static_cast<SE_Stream*>(bad);
    const Slice bad_memory = {{static_cast<SE_Buffer*>(bad), 0, 64}};
    GIVES(SE_INVALID_ARGUMENT, Stream_Synchronize(bad_stream, 0));
    GIVES(SE_INVALID_ARGUMENT,
          Stream_Fill(bad_stream, buffer, "x", 1, nullptr));
    GIVES(SE_INVALID_ARGUMENT,
          Stream_Fill(stream, bad_memory, "x", 1, nullptr));
    GIVES(SE_INVALID_ARGUMENT, Memory_Free(bad_memory));
    GIVES(SE_INVALID_ARGUMENT,
          Stream_WaitEvent(stream, static_cast<SE_Event*>(bad), nullptr));
  }
  GIVES(SE_INVALID_ARGUMENT, Handle_Release(stale_stream));
  GIVES(SE_INVALID_ARGUMENT, Handle_Retain(stale_buffer));
  Synchronize(stream);
}

CASE(abi, counts, "A handle is good until its last count is dropped.") {
  SE_Stream* stream = NewStream().Disown();
  OK(Handle_Retain(stream));
  OK(Handle_Release(stream));
  Synchronize(stream);
  OK(Handle_Release(stream));
  GIVES(SE_INVALID_ARGUMENT, Stream_Status(stream));
}

CASE(abi, bad_options,
     "Unknown flags, reserved fields and overlong labels are refused.") {
  const auto stream = NewStream();
  const Buffer buffer = NewBuffer(64);
  auto flagged = Sized<SE_OpOptions>();
  flagged.flags = 0x40000000;
  GIVES(SE_INVALID_ARGUMENT, Stream_Fill(stream, buffer, "x", 1, &flagged));

  std::string label(SE_MAX_LABEL_SIZE, 'a');
  const SE_OpOptions longest = Labelled(label.c_str());
  OK(Stream_Fill(stream, buffer, "x", 1, &longest));
  label += 'a';
  const SE_OpOptions overlong = Labelled(label.c_str());
  GIVES(SE_INVALID_ARGUMENT, Stream_Fill(stream, buffer, "x", 1, &overlong));

  auto reserved = Sized<SE_StreamOptions>();
  reserved.reserved = 1;
  SE_Stream* untouched = stream;
  GIVES(SE_INVALID_ARGUMENT, Stream_Create(Executor(), &reserved, &untouched));
  EXPECT(untouched == stream);
  GIVES(SE_INVALID_ARGUMENT, Stream_Create(Executor(), nullptr, nullptr));
  Synchronize(stream);
}

CASE(abi, release_order, "Handles may be released in any order.") {
  std::array<int, 5> order = {0, 1, 2, 3, 4};
  const Counter finished;
  do {
    auto executor = Open(Sized<SE_ExecutorOptions>());
    auto allocator = AllocatorOf(executor);
    auto stream = NewStream(executor);
    Buffer buffer = Allocate(allocator, 256);
    auto options = Sized<SE_OpOptions>();
    options.destructor = Counter::Count;
    options.destructor_data = finished.data();
    OK(Stream_Fill(stream, buffer, "x", 1, &options));
    auto event = Record(stream);
    const std::array<void*, 5> handles = {
        executor.Disown(), allocator.Disown(), stream.Disown(), event.Disown(),
        std::exchange(buffer.opaque, nullptr)};
    for (const int index : order) OK(Handle_Release(handles[index]));
  } while (std::ranges::next_permutation(order).found);
  finished.Await(120, "the work of released streams");
}

}  // namespace
}  // namespace se::conformance
