/* A client as a user wrote it for ABI 1.1. It calls every entry that came with
 * that version, on the library that SE_RUNTIME_LIBRARY names, and checks the
 * results.
 *
 * Usage: client GRAPHS_DRIVER */
#define _POSIX_C_SOURCE 200809L

/* First, so that its guard keeps the header of 1.0 out. */
#include "se_c_api.h"

#define main MainOfEarlierClient
#include "../1.0/client.c"
#include "../1.0/client_memory.c"
#include "../1.0/client_work.c"
#undef main

static SE_DeviceMemoryBase Part(SE_DeviceMemoryBase memory, uint64_t offset,
                                uint64_t size) {
  return (SE_DeviceMemoryBase){memory.opaque, memory.offset + offset, size};
}

static SE_Code CountCall(void* counter, SE_Error* error) {
  (void)error;
  Count(counter);
  return SE_OK;
}

/* (values, addend): each workgroup adds to its byte. */
static SE_Code AddToByte(const SE_HostKernelCall* call, SE_Error* error) {
  (void)error;
  ((uint8_t*)call->args[0].data)[call->group[0]] +=
      *(uint8_t*)call->args[1].data;
  return SE_OK;
}

static SE_Kernel* LoadAddToByte(const Bench* bench) {
  static const SE_KernelParam kParams[] = {{SE_ARG_BUFFER, 8},
                                           {SE_ARG_SCALAR, 1}};
  static const SE_HostKernel kTable = {"add", AddToByte, kParams, 2, 0};
  SE_Module* module = NULL;
  SE_Kernel* kernel = NULL;
  OK(Module_Load, bench->executor, SE_FORMAT_HOST_TABLE, &kTable,
     sizeof(kTable), &module);
  OK(Module_GetKernel, module, "add", &kernel);
  OK(Handle_Release, module);
  return kernel;
}

/* Every kind of command and of node, with two submissions queued at once. */
static void UseSlotsAndScalars(const Bench* bench) {
  enum { kHalf = kSize / 2, kQuarter = kSize / 4 };
  SE_CommandBuffer* commands = NULL;
  SE_DeviceMemoryBase pinned_slot;
  SE_DeviceMemoryBase slot;
  OK(CommandBuffer_Create, bench->executor,
     SIZED(SE_CommandBufferOptions, .label = "step"), &commands);
  OK(CommandBuffer_AddSlot, commands, SE_MEMORY_PINNED, kHalf, &pinned_slot);
  OK(CommandBuffer_AddSlot, commands, SE_MEMORY_DEVICE, kHalf, &slot);

  /* The slot's halves get the pinned slot's first byte and a 7, side by side.
   * Then the scalar is added, and all goes to x and to the pinned slot. */
  const SE_DeviceMemoryBase input = Part(pinned_slot, 0, kQuarter);
  const SE_DeviceMemoryBase left = Part(slot, 0, kQuarter);
  const SE_DeviceMemoryBase right = Part(slot, kQuarter, kQuarter);
  const SE_DeviceMemoryBase nothing = Part(slot, 0, 0);
  const SE_DeviceMemoryBase last = Part(bench->x, 0, kHalf);
  const SE_LaunchDims dims = {.rank = 1, .groups = {kHalf}};
  uint8_t addend = 10;
  const SE_KernelArg args[] = {
      {.kind = SE_ARG_BUFFER, .memory = slot},
      {.kind = SE_ARG_SCALAR, .data = &addend, .size = 1}};
  SE_Kernel* kernel = LoadAddToByte(bench);
  uint32_t halves[2] = {9, 9};
  uint32_t launch = 0;
  int calls = 0;
  int destructions = 0;
  OK(CommandBuffer_Copy, commands, &left, &input, NULL, &halves[0]);
  OK(CommandBuffer_Fill, commands, &right, "\7\7", 2,
     SIZED(SE_CommandOptions, .flags = SE_COMMAND_INDEPENDENT), &halves[1]);
  OK(CommandBuffer_Fill, commands, &nothing, "x", 1,
     SIZED(SE_CommandOptions, .after = halves, .after_count = 2), NULL);
  OK(CommandBuffer_Launch, commands, kernel, &dims, args, 2, NULL, &launch);
  OK(CommandBuffer_Copy, commands, &last, &slot, NULL, NULL);
  OK(CommandBuffer_Copy, commands, &pinned_slot, &slot, NULL, NULL);
  const SE_BufferUse use = {pinned_slot, SE_ACCESS_READ, 0};
  OK(CommandBuffer_HostFunction, commands, CountCall, &calls,
     SIZED(SE_CommandOptions, .uses = &use, .use_count = 1, .destructor = Count,
           .destructor_data = &destructions),
     NULL);
  CHECK(halves[0] == 0 && halves[1] == 1 && launch == 3);
  OK(Handle_Release, kernel);
  OK(Memory_Free, &slot);
  OK(Memory_Free, &pinned_slot);
  OK(CommandBuffer_Finalize, commands);
  OUTPUT(SE_CommandBufferInfo, info);
  OK(CommandBuffer_Describe, commands, &info);
  CHECK(strcmp(info.label, "step") == 0 && info.is_final == 1);
  CHECK(info.command_count == 7 && info.slot_count == 2);

  int gate = 0;
  SE_Allocator* allocator = NULL;
  SE_DeviceMemoryBase pinned;
  OK(Executor_GetAllocator, bench->executor, SE_MEMORY_PINNED, &allocator);
  OK(Allocator_Allocate, allocator, kSize, NULL, &pinned);
  Hold(bench->stream, &gate);
  for (uint8_t round = 0; round < 2; ++round) {
    const SE_DeviceMemoryBase bindings[] = {
        Part(pinned, round * kHalf, kHalf),
        Part(bench->y, round * kHalf, kHalf)};
    Fill(bench->stream, bindings[0], round + 1);
    OK(Stream_Submit, bench->stream, commands, bindings, 2, NULL);
    addend += 10;
    OK(CommandBuffer_SetScalar, commands, launch, 1, &addend, 1);
  }
  OK(Handle_Release, commands);
  CHECK(CountOf(&calls) == 0 && CountOf(&destructions) == 0);
  Count(&gate);
  AwaitCount(&destructions, 1);
  CHECK(CountOf(&calls) == 2);
  const uint8_t expected[] = {11, 17, 22, 27};
  for (int i = 0; i < 4; ++i) {
    CHECK(Holds(bench, Part(bench->y, i * kQuarter, kQuarter), expected[i]));
    CHECK(Holds(bench, Part(pinned, i * kQuarter, kQuarter), expected[i]));
  }
  CHECK(Holds(bench, Part(last, 0, kQuarter), 22));
  OK(Memory_Free, &pinned);
  OK(Handle_Release, allocator);
}

static void UseRefusals(const Bench* bench) {
  SE_CommandBuffer* commands = NULL;
  SE_DeviceMemoryBase slot;
  const uint32_t absent = 0;
  const SE_DeviceMemoryBase shorter = Part(bench->x, 0, 1);
  OK(CommandBuffer_Create, bench->executor, NULL, &commands);
  OK(CommandBuffer_AddSlot, commands, SE_MEMORY_DEVICE, kSize, &slot);
  GIVES(SE_INVALID_ARGUMENT, CommandBuffer_Fill, commands, &slot, "\1", 1,
        SIZED(SE_CommandOptions, .after = &absent, .after_count = 1), NULL);
  OK(CommandBuffer_Fill, commands, &slot, "\2", 1, NULL, NULL);
  GIVES(SE_INVALID_ARGUMENT, CommandBuffer_SetScalar, commands, 0, 0, "x", 1);
  GIVES(SE_INVALID_ARGUMENT, Stream_Fill, bench->stream, &slot, "x", 1, NULL);
  GIVES(SE_FAILED_PRECONDITION, Stream_Submit, bench->stream, commands,
        &bench->x, 1, NULL);

  for (int i = 0; i < 2; ++i) OK(CommandBuffer_Finalize, commands);
  GIVES(SE_FAILED_PRECONDITION, CommandBuffer_Fill, commands, &slot, "\3", 1,
        NULL, NULL);
  GIVES(SE_INVALID_ARGUMENT, Stream_Submit, bench->stream, commands, NULL, 0,
        NULL);
  GIVES(SE_INVALID_ARGUMENT, Stream_Submit, bench->stream, commands, &shorter,
        1, NULL);
  OK(Stream_Submit, bench->stream, commands, &bench->x, 1, NULL);
  CHECK(Holds(bench, bench->x, 2));
  OK(Memory_Free, &slot);
  OK(Handle_Release, commands);
}

static void UseFailingCommand(const Bench* bench) {
  SE_CommandBuffer* commands = NULL;
  OK(CommandBuffer_Create, bench->executor, NULL, &commands);
  OK(CommandBuffer_Fill, commands, &bench->x, "\1", 1, NULL, NULL);
  OK(CommandBuffer_HostFunction, commands, FailWithDetails, "no row 7",
     SIZED(SE_CommandOptions, .label = "culprit"), NULL);
  OK(CommandBuffer_Fill, commands, &bench->x, "\2", 1, NULL, NULL);
  OK(CommandBuffer_Finalize, commands);
  OK(Stream_Submit, bench->stream, commands, NULL, 0, NULL);
  OK(Handle_Release, commands);
  SE_Status* status = api->Stream_Synchronize(bench->stream, PATIENCE);
  CHECK(api->Status_Code(status) == SE_NOT_FOUND);
  CHECK(api->Status_NativeCode(status) == -42);
  CHECK(strstr(api->Status_Message(status), "culprit") != NULL);
  api->Status_Release(status);

  OK(Stream_WaitStream, bench->other, bench->stream,
     SIZED(SE_OpOptions, .flags = SE_OP_ORDER_ONLY));
  OK(Stream_Copy, bench->other, &bench->y, &bench->x, NULL);
  CHECK(Holds(bench, bench->y, 1));
}

/* A pool gives back a hole between two live buffers of one mapping. */
static void UsePages(const Bench* bench) {
  enum { kPiece = 2 * SE_MAX_ALIGNMENT };
  SE_Allocator* pool = NULL;
  SE_DeviceMemoryBase pieces[3];
  CHECK((bench->device.capabilities & SE_CAN_VIRTUAL_MEMORY) != 0);
  OK(Allocator_Create, bench->executor,
     SIZED(SE_AllocatorOptions, .strategy = SE_STRATEGY_POOL,
           .checks = SE_CHECK_NONE),
     &pool);
  OK(Allocator_Allocate, pool, 3 * kPiece, NULL, &pieces[0]);
  OK(Memory_Free, &pieces[0]);
  for (int i = 0; i < 3; ++i) {
    OK(Allocator_Allocate, pool, kPiece, NULL, &pieces[i]);
    Fill(bench->stream, Part(pieces[i], 0, kSize), i);
  }
  OK(Stream_Synchronize, bench->stream, PATIENCE);
  OK(Memory_Free, &pieces[1]);
  OK(Allocator_Trim, pool, 0, NULL);
  OUTPUT(SE_AllocatorStats, stats);
  OK(Allocator_GetStats, pool, &stats);
  CHECK(stats.bytes_reserved == 2 * kPiece);
  for (int i = 0; i < 3; i += 2) {
    CHECK(Holds(bench, Part(pieces[i], 0, kSize), i));
    OK(Memory_Free, &pieces[i]);
  }
  OK(Handle_Release, pool);
}

static void CheckThatGraphsWereUsed(const Bench* bench) {
  const void* table = NULL;
  void* device = NULL;
  CHECK((bench->device.capabilities & SE_CAN_GRAPHS) != 0);
  OK(Executor_GetExtension, bench->executor, "frozen.graph_launches", &table,
     &device);
  uint64_t (*const* count_launches)(void) = table;
  CHECK((*count_launches)() > 0);
}

int main(int argc, char** argv) {
  const char* const devices[] = {"host:0", "frozen_graphs:1"};
  void (*const parts[])(const Bench*) = {UseSlotsAndScalars, UseRefusals,
                                         UseFailingCommand, UsePages};
  const char* path = getenv("SE_RUNTIME_LIBRARY");
  CHECK(argc == 2);
  api = ((SE_GetApiFn)Load(path ? path : "libse_runtime.so.1", "SE_GetApi"))(
      SE_ABI_MAJOR);
  CHECK(api != NULL && api->struct_size >= sizeof(*api));
  CHECK(api->minor >= SE_ABI_MINOR);
  OK(Runtime_LoadDriver, argv[1]);

  int passed = 0;
  for (size_t i = 0; i < sizeof(devices) / sizeof(*devices); ++i) {
    printf("%s\n", devices[i]);
    for (size_t j = 0; j < sizeof(parts) / sizeof(*parts); ++j, ++passed) {
      UseDevice(devices[i], parts[j]);
    }
  }
  UseDevice("frozen_graphs:1", CheckThatGraphsWereUsed);
  /* The entries of 1.0 are left to the client of that version. */
  memset(called, 1, offsetof(SE_ExecutorApiFn, CommandBuffer_Create));
  CheckThatNoEntryWasMissed();
  printf("%d passed, 0 failed\n", passed + 2);
  return 0;
}
