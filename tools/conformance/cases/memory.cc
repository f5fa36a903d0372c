// Buffers, their lifetimes and allocators.
#include <algorithm>
#include <cstdlib>

#include "conformance/fixture.h"

namespace se::conformance {
namespace {

// Settings in the environment must not change what a case is about.
SE_AllocatorOptions Plain(uint32_t strategy, uint64_t limit = 0) {
  auto options = Sized<SE_AllocatorOptions>();
  options.strategy = strategy;
  options.checks = SE_CHECK_NONE;
  options.limit = limit;
  options.pressure_timeout_ns = Patience();
  return options;
}

Owned<SE_Allocator> NewAllocator(const SE_AllocatorOptions& options) {
  Owned<SE_Allocator> allocator;
  OK(Allocator_Create(Executor(), &options, allocator.out()));
  return allocator;
}

void Settle() { OK(Executor_SynchronizeAll(Executor(), Patience())); }

CASE(memory, distinct, "Live buffers never share a byte.") {
  for (const uint32_t strategy : {SE_STRATEGY_DIRECT, SE_STRATEGY_POOL}) {
    const auto allocator = NewAllocator(Plain(strategy));
    std::vector<Buffer> buffers(48);
    // The second round replaces half of them, so memory is reused.
    for (const uint32_t stride : {1, 2}) {
      for (uint32_t index = 0; index < buffers.size(); index += stride) {
        buffers[index] = Allocate(allocator, 1 + index * 397 * stride);
        Write(buffers[index], Noise(buffers[index].size, index));
      }
    }
    for (uint32_t index = 0; index < buffers.size(); ++index) {
      ExpectBytes(Read(buffers[index]), Noise(buffers[index].size, index),
                  "one of many buffers");
    }
  }
}

CASE(memory, alignment, "Addresses are aligned as declared, or as asked.") {
  if ((Device().flags & SE_DEVICE_RAW_ADDRESSES) == 0) {
    Skip("the device has no raw addresses");
  }
  for (const uint32_t strategy : {SE_STRATEGY_DIRECT, SE_STRATEGY_POOL}) {
    const auto allocator = NewAllocator(Plain(strategy));
    std::vector<Buffer> buffers;
    for (const uint64_t asked : {0, 0, 1, 4096, 65536, SE_MAX_ALIGNMENT}) {
      auto options = Sized<SE_AllocateOptions>();
      options.alignment = asked;
      OK(Allocator_Allocate(allocator, 13, &options, &buffers.emplace_back()));
      const uint64_t address = Describe(buffers.back()).device_address;
      const uint64_t alignment = std::max(asked, Device().alignment);
      EXPECT(address != 0);
      EXPECT_EQ(address % alignment, 0);
    }
  }
}

CASE(memory, description, "Memory_Describe tells the truth about a slice.") {
  const Bytes data = Noise(100, 1);
  const Buffer buffer = BufferWith(data);
  const SE_MemoryInfo part = Describe(buffer.Part(10, 20));
  EXPECT_EQ(part.requested_size, 100);
  EXPECT(part.allocated_size >= 100);
  EXPECT_EQ(part.kind, SE_MEMORY_DEVICE);
  const bool raw = (Device().flags & SE_DEVICE_RAW_ADDRESSES) != 0;
  EXPECT_EQ(part.device_address,
            raw ? Describe(buffer).device_address + 10 : 0);
  if ((Device().flags & SE_DEVICE_HOST_ADDRESSABLE) != 0) {
    ExpectBytes(Peek(buffer.Part(10, 20)), PartOf(data, 10, 20), "in place");
  } else {
    EXPECT(part.host_address == nullptr);
  }
  EXPECT_EQ(Describe(PinnedWith(data)).kind, SE_MEMORY_PINNED);

  OK(Memory_SetLabel(buffer, "weights"));
  Owned<SE_Text> label;
  OK(Memory_GetLabel(buffer, label.out()));
  EXPECT(TextOf(label) == "weights");
  GIVES(SE_INVALID_ARGUMENT, Memory_Free(buffer.Part(10, 20)));
}

CASE(memory, exhaustion, "A full device gives RESOURCE_EXHAUSTED, and lives.") {
  const auto allocator = NewAllocator(Plain(SE_STRATEGY_DIRECT));
  for (const uint64_t size : {uint64_t{1} << 56, UINT64_MAX}) {
    Buffer buffer;
    GIVES(SE_RESOURCE_EXHAUSTED,
          Allocator_Allocate(allocator, size, nullptr, &buffer));
  }
  ExpectBytes(Read(BufferWith(Noise(64, 1))), Noise(64, 1), "afterwards");
}

CASE(memory, given_back, "Memory that is given back can be allocated again.") {
  // Contents are never touched, so this is quick even on a large device.
  constexpr uint64_t kMostRounds = 1024;
  uint64_t size = std::min(Device().memory_size / 8, 256 * kMiB);
  if (Device().max_allocation_size != 0) {
    size = std::min(size, Device().max_allocation_size);
  }
  if (size == 0) Skip("the device declares no memory size");
  const auto allocator = NewAllocator(Plain(SE_STRATEGY_DIRECT));
  const uint64_t rounds =
      std::min(Device().memory_size / size + 2, kMostRounds);
  for (uint64_t round = 0; round < rounds; ++round) {
    Allocate(allocator, size).Free();
    Settle();
  }
  EXPECT_EQ(StatsOf(allocator).bytes_reserved, 0);
}

CASE(memory, free_in_use,
     "A buffer that is freed is not reused while work names it.") {
  for (const uint32_t strategy : {SE_STRATEGY_DIRECT, SE_STRATEGY_POOL}) {
    const auto allocator = NewAllocator(Plain(strategy));
    const auto reader = NewStream();
    const auto writer = NewStream();
    const Buffer seen = PinnedWith(Bytes(4096));
    Buffer ones = Allocate(allocator, 4096);
    Write(ones, Repeated(4096, 1));
    const Gate gate(reader);
    Copy(reader, seen, ones);
    ones.Free();
    const Buffer in_order = Allocate(allocator, 4096, writer);
    Fill(writer, in_order, 2);
    Synchronize(writer);
    Write(Allocate(allocator, 4096), Repeated(4096, 3));
    gate.Open();
    Synchronize(reader);
    ExpectBytes(Peek(seen), Repeated(4096, 1), "what the gated stream read");
  }
}

CASE(memory, declared_uses, "Naming a buffer in uses keeps it from reuse.") {
  const auto allocator = NewAllocator(Plain(SE_STRATEGY_POOL));
  const auto stream = NewStream();
  Buffer buffer = Allocate(allocator, 4096);
  const SE_BufferUse use = {buffer, SE_ACCESS_READ, 0};
  auto options = Sized<SE_OpOptions>();
  options.uses = &use;
  options.use_count = 1;
  const Gate gate(stream);
  const SE_HostFn nothing = [](void*, SE_Error*) { return SE_OK; };
  OK(Stream_EnqueueHostFunction(stream, nothing, nullptr, &options));
  buffer.Free();
  EXPECT(StatsOf(allocator).bytes_pending >= 4096);
  gate.Open();
  Settle();
  EXPECT_EQ(StatsOf(allocator).bytes_pending, 0);
}

CASE(memory, stream_order,
     "A stream reuses its own pending memory without waiting.") {
  const auto allocator = NewAllocator(Plain(SE_STRATEGY_POOL, 4 * kMiB));
  const auto stream = NewStream();
  const Bytes values = Noise(50, 1);
  const Buffer seen = PinnedWith(Bytes(values.size()));
  const Gate gate(stream);
  for (uint64_t round = 0; round < values.size(); ++round) {
    const Buffer buffer = Allocate(allocator, kMiB, stream);
    Fill(stream, buffer.Part(0, 64), values[round]);
    Copy(stream, seen.Part(round, 1), buffer.Part(63, 1));
  }
  gate.Open();
  Synchronize(stream);
  ExpectBytes(Peek(seen), values, "one byte for each round");
}

CASE(memory, pressure, "Under a cap, allocation waits for pending frees.") {
  for (const uint32_t strategy : {SE_STRATEGY_DIRECT, SE_STRATEGY_POOL}) {
    const auto allocator = NewAllocator(Plain(strategy, 4 * kMiB));
    const auto stream = NewStream();
    KeepBusy(stream);
    for (int round = 0; round < 50; ++round) {
      Fill(stream, Allocate(allocator, kMiB).Part(0, 4096), 1);
    }
    Synchronize(stream);
    EXPECT(StatsOf(allocator).peak_bytes_reserved <= 4 * kMiB);
  }
}

CASE(memory, temporaries, "Temporary memory is reused with no synchronizing.") {
  auto capped = Sized<SE_AllocatorOptions>();
  capped.limit = 8 * kMiB;
  auto options = Sized<SE_ExecutorOptions>();
  options.device_allocator = &capped;
  options.checks = SE_CHECK_NONE;
  const auto executor = Open(options);
  auto stream = NewStream(executor);
  for (int round = 0; round < 200; ++round) {
    Buffer scratch;
    OK(Stream_AllocateTemporary(stream, kMiB / 4, 4, "scratch", &scratch));
    EXPECT_EQ(scratch.size, kMiB);
    Fill(stream, scratch.Part(0, 64), 1);
  }
  stream.Release();
  OK(Executor_SynchronizeAll(executor, Patience()));
  const SE_AllocatorStats stats = StatsOf(AllocatorOf(executor));
  EXPECT_EQ(stats.bytes_in_use + stats.bytes_pending, 0);
}

CASE(allocator, statistics, "Statistics follow allocation, reset and trim.") {
  const auto allocator = NewAllocator(Plain(SE_STRATEGY_POOL));
  EXPECT_EQ(StatsOf(allocator).bytes_reserved, 0);
  EXPECT_EQ(StatsOf(allocator).limit, SE_NO_LIMIT);
  Buffer small = Allocate(allocator, 1000, nullptr, "survivor");
  const uint64_t small_size = Describe(small).allocated_size;
  Allocate(allocator, kMiB).Free();
  EXPECT_EQ(StatsOf(allocator).allocation_count, 2);
  EXPECT_EQ(StatsOf(allocator).live_count, 1);
  EXPECT_EQ(StatsOf(allocator).bytes_in_use, small_size);
  EXPECT(StatsOf(allocator).peak_bytes_in_use >= kMiB + small_size);
  OK(Allocator_ResetPeak(allocator));
  EXPECT_EQ(StatsOf(allocator).peak_bytes_in_use, small_size);
  Owned<SE_Text> snapshot;
  OK(Allocator_Snapshot(allocator, snapshot.out()));
  ExpectMention(TextOf(snapshot), "survivor");

  small.Free();
  const uint64_t reserved = StatsOf(allocator).bytes_reserved;
  uint64_t released = 0;
  OK(Allocator_Trim(allocator, 0, &released));
  EXPECT_EQ(released, reserved);
  EXPECT_EQ(StatsOf(allocator).bytes_reserved, 0);
}

CASE(allocator, cap, "A cap holds, until the hook frees or it is raised.") {
  const auto allocator = NewAllocator(Plain(SE_STRATEGY_POOL, 4 * kMiB));
  Buffer hoard = Allocate(allocator, 3 * kMiB);
  Buffer refused;
  GIVES(SE_RESOURCE_EXHAUSTED,
        Allocator_Allocate(allocator, 2 * kMiB, nullptr, &refused));
  const SE_PressureFn relieve = [](void* data, uint64_t) {
    static_cast<Buffer*>(data)->Free();
  };
  OK(Allocator_SetPressureHook(allocator, relieve, &hoard, nullptr));
  const Buffer granted = Allocate(allocator, 2 * kMiB);
  EXPECT(hoard.opaque == nullptr);
  OK(Allocator_SetLimit(allocator, SE_NO_LIMIT));
  EXPECT_EQ(Allocate(allocator, 8 * kMiB).size, 8 * kMiB);
}

CASE(allocator, user_source, "Pinned memory can come from the user's source.") {
  const Counter destroyed;
  SE_AllocatorOptions options = Plain(SE_STRATEGY_POOL);
  options.kind = SE_MEMORY_PINNED;
  options.source_allocate = [](void*, uint64_t size, uint64_t alignment,
                               void** region, SE_Error*) {
    const uint64_t page_or_more = std::max<uint64_t>(alignment, 4096);
    const bool failed = posix_memalign(region, page_or_more, size) != 0;
    return failed ? SE_RESOURCE_EXHAUSTED : SE_OK;
  };
  options.source_free = [](void* data, void* region, uint64_t) {
    std::free(region);
    Counter::Count(data);
  };
  options.user_data = destroyed.data();
  options.destructor = Counter::Count;
  {
    const Buffer pinned = Allocate(NewAllocator(options), 4096);
    const auto stream = NewStream();
    Copy(stream, pinned, BufferWith(Noise(4096, 1)));
    Synchronize(stream);
    ExpectBytes(Peek(pinned), Noise(4096, 1), "the user's memory");
  }
  destroyed.Await(2, "the region's return and the source's destructor");
}

CASE(allocator, visitors, "Visitors see each region come and go.") {
  const Counter visits;
  SE_AllocatorOptions options = Plain(SE_STRATEGY_DIRECT);
  options.on_allocate = [](void* data, void* address, int32_t, uint64_t size) {
    const bool raw = (Device().flags & SE_DEVICE_RAW_ADDRESSES) != 0;
    EXPECT(size >= 1000 && (address != nullptr) == raw);
    Counter::Count(data);
  };
  options.on_free = options.on_allocate;
  options.user_data = visits.data();
  const auto allocator = NewAllocator(options);
  Buffer buffer = Allocate(allocator, 1000);
  EXPECT_EQ(visits.value(), 1);
  buffer.Free();
  Settle();
  EXPECT_EQ(visits.value(), 2);
}

}  // namespace
}  // namespace se::conformance
