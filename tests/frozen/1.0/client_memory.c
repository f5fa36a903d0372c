/* The client's use of executors, allocators and buffers. */
#include "client.h"

#include <stdlib.h>

void UseExecutor(const Bench* bench) {
  SE_Executor* executor = bench->executor;
  uint64_t free_bytes = 0;
  uint64_t total_bytes = 0;
  OK(Executor_MemoryUsage, executor, &free_bytes, &total_bytes);
  CHECK(free_bytes < total_bytes);

  uint8_t fives[kSize];
  memset(fives, 5, kSize);
  OK(Executor_CopyFromHost, executor, &bench->x, fives, kSize);
  OK(Executor_Copy, executor, &bench->y, &bench->x);
  CHECK(Holds(bench, bench->y, 5));

  const void* table = NULL;
  void* device = NULL;
  if (strcmp(bench->device.driver, "frozen_native") == 0) {
    OK(Executor_GetExtension, executor, "frozen.ordinal", &table, &device);
    uint32_t (*const* ordinal_of)(SE_DriverDevice*) = table;
    CHECK((*ordinal_of)(device) == bench->device.ordinal);
  }
  GIVES(SE_UNIMPLEMENTED, Executor_GetExtension, executor, "frozen.nothing",
        &table, &device);

  /* It stays open, so that each trace has a path of its own. */
  FILE* file = tmpfile();
  CHECK(file != NULL);
  char path[64];
  char trace[16384];
  snprintf(path, sizeof(path), "/proc/self/fd/%d", fileno(file));
  SE_Stream* stream = NULL;
  OK(Executor_Open,
     SIZED(SE_ExecutorOptions, .device = bench->device.name, .trace_path = path,
           .client = file),
     &executor);
  OK(Stream_Create, executor, NULL, &stream);
  OK(Stream_Fill, stream, &bench->x, "x", 1,
     SIZED(SE_OpOptions, .label = "traced"));
  OK(Stream_Synchronize, stream, PATIENCE);
  OK(Executor_FlushTrace, executor);
  trace[fread(trace, 1, sizeof(trace) - 1, file)] = '\0';
  CHECK(strstr(trace, "traced") != NULL);

  static int gate;
  OK(Runtime_Quiesce, file, PATIENCE);
  Hold(stream, &gate);
  GIVES(SE_CANCELLED, Stream_Synchronize, stream, PATIENCE);
  OK(Handle_Release, stream);
  OK(Handle_Release, executor);
}

/* A source of pinned memory, and what it has seen. */
typedef struct Source {
  int destroyed; /* first, for Count */
  int regions;
  int visits;
} Source;

static SE_Code ObtainRegion(void* source, uint64_t size, uint64_t alignment,
                            void** region, SE_Error* error) {
  (void)error;
  Count(&((Source*)source)->regions);
  const uint64_t least = alignment > sizeof(void*) ? alignment : sizeof(void*);
  return posix_memalign(region, least, size) == 0 ? SE_OK
                                                  : SE_RESOURCE_EXHAUSTED;
}

static void ReturnRegion(void* source, void* region, uint64_t size) {
  CHECK(CountOf(&((Source*)source)->regions) > 0 && size > 0);
  free(region);
}

static void VisitRegion(void* source, void* address, int32_t node,
                        uint64_t size) {
  CHECK(address != NULL && node >= -1 && size > 0);
  Count(&((Source*)source)->visits);
}

static void FreeUnderPressure(void* memory, uint64_t size) {
  CHECK(size == ((SE_DeviceMemoryBase*)memory)->size);
  OK(Memory_Free, memory);
}

void UseAllocators(const Bench* bench) {
  enum { kLimit = 1 << 16 };
  Source source = {0, 0, 0};
  SE_Allocator* allocator = NULL;
  OK(Allocator_Create, bench->executor,
     SIZED(SE_AllocatorOptions, .name = "mine", .kind = SE_MEMORY_PINNED,
           .strategy = SE_STRATEGY_POOL, .checks = SE_CHECK_NONE,
           .source_allocate = ObtainRegion, .source_free = ReturnRegion,
           .on_allocate = VisitRegion, .on_free = VisitRegion,
           .user_data = &source, .destructor = Count),
     &allocator);
  OUTPUT(SE_AllocatorInfo, info);
  OK(Allocator_Describe, allocator, &info);
  CHECK(strcmp(info.name, "mine") == 0 && info.kind == SE_MEMORY_PINNED);
  CHECK(info.strategy == SE_STRATEGY_POOL && info.checks == 0);

  SE_DeviceMemoryBase first;
  SE_DeviceMemoryBase second;
  OK(Allocator_SetLimit, allocator, kLimit);
  OK(Allocator_Allocate, allocator, kLimit, NULL, &first);
  GIVES(SE_RESOURCE_EXHAUSTED, Allocator_Allocate, allocator, 1, NULL, &second);
  OK(Allocator_SetPressureHook, allocator, FreeUnderPressure, &first, NULL);
  OK(Allocator_Allocate, allocator, kLimit,
     SIZED(SE_AllocateOptions, .label = "second"), &second);
  SE_Text* json = NULL;
  OK(Allocator_Snapshot, allocator, &json);
  CHECK(TextHas(json, "\"second\""));

  OUTPUT(SE_AllocatorStats, stats);
  OK(Allocator_GetStats, allocator, &stats);
  CHECK(stats.allocation_count == 2 && stats.live_count == 1);
  CHECK(stats.bytes_in_use == kLimit && stats.limit == kLimit);
  uint64_t released = 0;
  OK(Memory_Free, &second);
  OK(Allocator_Trim, allocator, 0, &released);
  CHECK(released == kLimit);
  OK(Allocator_ResetPeak, allocator);
  OK(Allocator_GetStats, allocator, &stats);
  CHECK(stats.peak_bytes_in_use == 0 && stats.bytes_reserved == 0);

  OK(Handle_Release, allocator);
  AwaitCount(&source.destroyed, 1);
  CHECK(source.regions > 0 && source.visits == 2 * source.regions);
}

static void CountOverrun(void* counter, const SE_Report* report) {
  CHECK(strcmp(report->key, "guard-after") == 0);
  CHECK(strcmp(report->label, "odd") == 0 && report->message[0] != '\0');
  CHECK(report->buffer_size == 13 && report->offset == 13 && report->size == 1);
  Count(counter);
}

void UseChecks(const Bench* bench) {
  int counter = 0;
  SE_Executor* executor = NULL;
  SE_Allocator* allocator = NULL;
  OK(Executor_Open,
     SIZED(SE_ExecutorOptions, .device = bench->device.name,
           .checks = SE_CHECK_GUARDS, .on_report = CountOverrun,
           .user_data = &counter, .destructor = Count),
     &executor);
  OK(Executor_GetAllocator, executor, SE_MEMORY_PINNED, &allocator);
  SE_DeviceMemoryBase memory;
  OK(Allocator_Allocate, allocator, 13,
     SIZED(SE_AllocateOptions, .label = "odd"), &memory);
  OUTPUT(SE_MemoryInfo, info);
  OK(Memory_Describe, &memory, &info);
  ((uint8_t*)info.host_address)[13] ^= 0xFF;
  uint64_t findings = 0;
  OK(Allocator_Check, allocator, &findings);
  CHECK(findings == 1 && CountOf(&counter) == 1);
  OK(Memory_Free, &memory);
  OK(Handle_Release, allocator);
  OK(Handle_Release, executor);
  AwaitCount(&counter, 2);
}

void UseBuffers(const Bench* bench) {
  SE_DeviceMemoryBase memory;
  OK(Stream_AllocateTemporary, bench->stream, 25, 4, "scratch", &memory);
  CHECK(memory.offset == 0 && memory.size == 100);
  OUTPUT(SE_MemoryInfo, info);
  OK(Memory_Describe, &memory, &info);
  CHECK(info.requested_size == 100 && info.allocated_size >= 100);
  CHECK(info.kind == SE_MEMORY_DEVICE);
  CHECK(info.device_address % bench->device.alignment == 0);

  SE_Text* label = NULL;
  OK(Memory_SetLabel, &memory, "renamed");
  OK(Memory_GetLabel, &memory, &label);
  CHECK(TextHas(label, "renamed"));

  const SE_DeviceMemoryBase outside = {memory.opaque, 96, 8};
  GIVES(SE_OUT_OF_RANGE, Memory_Describe, &outside, &info);
  OK(Handle_Retain, memory.opaque);
  OK(Memory_Free, &memory);
  OK(Handle_Release, memory.opaque);
  GIVES(SE_INVALID_ARGUMENT, Memory_Free, &memory);
}

void UseForeignMemory(const Bench* bench) {
  int returned = 0;
  const SE_ImportOptions* counted = SIZED(SE_ImportOptions, .destructor = Count,
                                          .destructor_data = &returned);
  uint8_t bytes[kSize] = {0};
  SE_DeviceMemoryBase imported;
  OK(Memory_Import, bench->executor,
     SIZED(SE_NativeMemory, .handle = bytes, .offset = 16, .size = 32,
           .kind = SE_MEMORY_PINNED),
     counted, &imported);
  Fill(bench->stream, imported, 3);
  OK(Stream_Synchronize, bench->stream, PATIENCE);
  CHECK(bytes[15] == 0 && bytes[16] == 3 && bytes[47] == 3 && bytes[48] == 0);

  /* The second import holds the tensor, and that the first import. */
  const int64_t shape[] = {2, 4};
  void* tensor = NULL;
  SE_DeviceMemoryBase again;
  OUTPUT(SE_TensorInfo, info);
  OK(Memory_ExportDLPack, &imported,
     SIZED(SE_TensorInfo, .shape = shape, .rank = 2, .type_code = 2,
           .type_bits = 32),
     &tensor);
  OK(Memory_Free, &imported);
  OK(Memory_ImportDLPack, bench->executor, tensor, 0, &again, &info);
  CHECK(info.rank == 2 && info.shape[0] == 2 && info.shape[1] == 4);
  CHECK(info.type_code == 2 && info.type_bits == 32 && info.type_lanes == 1);
  CHECK(again.size == 32 && Holds(bench, again, 3) && CountOf(&returned) == 0);
  OK(Memory_Free, &again);
  AwaitCount(&returned, 1);

  OUTPUT(SE_NativeMemory, native);
  SE_Lease* lease = NULL;
  if ((bench->device.capabilities & SE_CAN_NATIVE_HANDLES) == 0) {
    GIVES(SE_UNIMPLEMENTED, Memory_Export, &bench->x, &native, &lease);
    return;
  }
  OK(Memory_Export, &bench->x, &native, &lease);
  CHECK(native.size == kSize && native.kind == SE_MEMORY_DEVICE);
  OK(Memory_Import, bench->executor, &native, counted, &imported);
  Fill(bench->stream, imported, 4);
  OK(Memory_Free, &imported);
  AwaitCount(&returned, 2);
  CHECK(Holds(bench, bench->x, 4));
  OK(Handle_Release, lease);
}
