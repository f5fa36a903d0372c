/* The client's use of streams, and of all that goes onto them. */
#include "client.h"

void UseCopies(const Bench* bench) {
  SE_Stream* stream = bench->stream;
  uint8_t in[kSize];
  uint8_t out[kSize];
  int returned = 0;
  for (int i = 0; i < kSize; ++i) in[i] = (uint8_t)i;
  const SE_DeviceMemoryBase part = {bench->y.opaque, 8, 4};
  OK(Stream_CopyFromHost, stream, &bench->x, in, kSize, NULL);
  OK(Stream_Copy, stream, &bench->y, &bench->x, NULL);
  OK(Stream_Fill, stream, &part, "ab", 2, NULL);
  OK(Stream_EnqueueOnDeviceSendRecvLocal, stream, &bench->y, &bench->x, NULL);
  OK(Stream_CopyToHost, stream, out, kSize, &bench->x,
     SIZED(SE_OpOptions, .destructor = Count, .destructor_data = &returned));
  AwaitCount(&returned, 1);
  memcpy(in + 8, "abab", 4);
  CHECK(memcmp(in, out, kSize) == 0);

  /* To the driver's first device, which may be another. */
  SE_Executor* first = NULL;
  SE_Stream* there = NULL;
  SE_DeviceMemoryBase memory;
  OK(Executor_Open, SIZED(SE_ExecutorOptions, .device = bench->device.driver),
     &first);
  OK(Stream_Create, first,
     SIZED(SE_StreamOptions, .name = "there", .priority = SE_PRIORITY_HIGH,
           .max_pending = 9),
     &there);
  OUTPUT(SE_StreamInfo, info);
  OK(Stream_Describe, there, &info);
  CHECK(strcmp(info.name, "there") == 0 && info.priority == SE_PRIORITY_HIGH);
  CHECK(info.max_pending == 9 && info.pending == 0);
  uint32_t same = 2;
  OK(Stream_IsSameSharedMemoryLocation, stream, there, &same);
  CHECK(same == (bench->device.ordinal == 0));
  OK(Stream_AllocateTemporary, there, kSize, 1, NULL, &memory);
  Fill(there, bench->x, 6);
  OK(Stream_Copy, there, &memory, &bench->x, NULL);
  CHECK(Holds(bench, memory, 6));
  OK(Memory_Free, &memory);
  OK(Handle_Release, there);
  OK(Handle_Release, first);
}

void UseOrder(const Bench* bench) {
  int gate = 0;
  int calls = 0;
  SE_Event* event = NULL;
  SE_Timer* timer = NULL;
  OK(Event_Create, bench->executor, &event);
  OK(Timer_Create, bench->executor, &timer);
  OK(Stream_StartTimer, bench->stream, timer);
  Hold(bench->stream, &gate);
  Fill(bench->stream, bench->x, 1);
  OK(Stream_StopTimer, bench->stream, timer);
  OK(Stream_RecordEvent, bench->stream, event);
  OK(Stream_WaitEvent, bench->other, event, NULL);
  OK(Stream_Copy, bench->other, &bench->y, &bench->x, NULL);
  OK(Stream_WaitStream, bench->stream, bench->other, NULL);
  Fill(bench->stream, bench->x, 2);
  OK(Stream_AddCallback, bench->other, CountSuccess, &calls, Count);
  OK(Event_AddCallback, event, CountSuccess, &calls, Count);

  uint32_t done = 2;
  OK(Stream_Query, bench->other, &done);
  CHECK(done == 0);
  OK(Event_Query, event, &done);
  CHECK(done == 0 && CountOf(&calls) == 0);
  SE_Status* status = api->Event_Synchronize(event, 1000);
  CHECK(ENTRY(Status_Code)(status) == SE_DEADLINE_EXCEEDED);
  CHECK(ENTRY(Status_Flags)(status) == SE_ERROR_WAIT_EXPIRED);
  ENTRY(Status_Release)(status);

  Count(&gate);
  OK(Event_Synchronize, event, SE_WAIT_FOREVER);
  OK(Event_Query, event, &done);
  CHECK(done == 1 && Holds(bench, bench->y, 1) && Holds(bench, bench->x, 2));
  uint64_t nanoseconds = UINT64_MAX;
  OK(Timer_Elapsed, timer, PATIENCE, &nanoseconds);
  CHECK(nanoseconds < PATIENCE);
  AwaitCount(&calls, 4);
  OK(Handle_Release, event);
  OK(Handle_Release, timer);
}

static SE_Code FailWithDetails(void* text, SE_Error* error) {
  snprintf(error->message, error->message_capacity, "%s", (char*)text);
  error->native_code = -42;
  return SE_NOT_FOUND;
}

void UseFailures(const Bench* bench) {
  Fill(bench->stream, bench->x, 1);
  OK(Stream_Status, bench->stream);
  OK(Stream_EnqueueHostFunction, bench->stream, FailWithDetails, "no row 7",
     NULL);
  Fill(bench->stream, bench->x, 2);
  SE_Status* status = api->Stream_Synchronize(bench->stream, PATIENCE);
  CHECK(api->Status_Code(status) == SE_NOT_FOUND);
  CHECK(strstr(ENTRY(Status_Message)(status), "no row 7") != NULL);
  CHECK(ENTRY(Status_NativeCode)(status) == -42);
  api->Status_Release(status);

  OK(Stream_WaitStream, bench->other, bench->stream,
     SIZED(SE_OpOptions, .flags = SE_OP_ORDER_ONLY));
  OK(Stream_Copy, bench->other, &bench->y, &bench->x, NULL);
  CHECK(Holds(bench, bench->y, 1));
  OK(Stream_Abort, bench->other, SE_ABORTED, "enough");
  GIVES(SE_ABORTED, Stream_Status, bench->other);
  GIVES(SE_ABORTED, Stream_Synchronize, bench->other, PATIENCE);
}

/* (out, addend, local): each workgroup writes its byte, by way of the last. */
static SE_Code WriteSum(const SE_HostKernelCall* call, SE_Error* error) {
  uint8_t* local = call->args[2].data;
  (void)error;
  if (call->arg_count != 3 || call->args[0].size != kSize) return SE_INTERNAL;
  *local = (uint8_t)(*(uint8_t*)call->args[1].data + call->group_size[0]);
  const uint32_t at = call->group[1] * call->groups[0] + call->group[0];
  ((uint8_t*)call->args[0].data)[at] = *local;
  return SE_OK;
}

void UseKernels(const Bench* bench) {
  static const SE_KernelParam kParams[] = {
      {SE_ARG_BUFFER, 8}, {SE_ARG_SCALAR, 1}, {SE_ARG_LOCAL, 0}};
  static const SE_HostKernel kTable = {"sum", WriteSum, kParams, 3, 0};
  SE_Module* module = NULL;
  if ((bench->device.capabilities & SE_CAN_KERNELS) == 0) {
    GIVES(SE_UNIMPLEMENTED, Module_Load, bench->executor, SE_FORMAT_HOST_TABLE,
          &kTable, sizeof(kTable), &module);
    return;
  }
  SE_Kernel* kernel = NULL;
  OK(Module_Load, bench->executor, SE_FORMAT_HOST_TABLE, &kTable,
     sizeof(kTable), &module);
  GIVES(SE_NOT_FOUND, Module_GetKernel, module, "product", &kernel);
  OK(Module_GetKernel, module, "sum", &kernel);
  OK(Handle_Release, module);
  OUTPUT(SE_KernelInfo, info);
  OK(Kernel_Describe, kernel, &info);
  CHECK((info.flags & SE_KERNEL_PARAMS_KNOWN) != 0 && info.param_count == 3);
  CHECK(info.params[1].kind == SE_ARG_SCALAR && info.params[1].size == 1);

  const uint8_t addend = 40;
  const SE_LaunchDims dims = {
      .rank = 2, .groups = {kSize / 4, 4}, .group_size = {2, 1}};
  const SE_KernelArg args[] = {
      {.kind = SE_ARG_BUFFER, .access = SE_ACCESS_WRITE, .memory = bench->x},
      {.kind = SE_ARG_SCALAR, .data = &addend, .size = 1},
      {.kind = SE_ARG_LOCAL, .size = 16}};
  GIVES(SE_INVALID_ARGUMENT, Stream_Launch, bench->stream, kernel, &dims, args,
        2, NULL);
  OK(Stream_Launch, bench->stream, kernel, &dims, args, 3, NULL);
  OK(Handle_Release, kernel);
  CHECK(Holds(bench, bench->x, 42));
}

static SE_Execution* Register(SE_Tracker* tracker, SE_Stream* stream,
                              const SE_DeviceMemoryBase* result,
                              uint64_t expected_id) {
  uint64_t id = 0;
  SE_Execution* execution = NULL;
  OK(Tracker_Register, tracker,
     SIZED(SE_ExecutionOptions, .label = "job", .streams = &stream,
           .stream_count = 1, .results = result, .result_count = 1),
     &id);
  CHECK(id == expected_id);
  OK(Tracker_Resolve, tracker, id, &execution);
  return execution;
}

void UseExecutions(const Bench* bench) {
  SE_StreamPool* pool = NULL;
  SE_Tracker* tracker = NULL;
  SE_Stream* stream = NULL;
  OK(StreamPool_Create, bench->executor,
     SIZED(SE_StreamPoolOptions, .name = "pool", .max_idle = 2), &pool);
  OK(Tracker_Create, &tracker);
  OK(StreamPool_Borrow, pool, SE_PRIORITY_LOW, &stream);
  OUTPUT(SE_StreamPoolStats, stats);
  OK(StreamPool_GetStats, pool, &stats);
  CHECK(stats.created == 1 && stats.borrowed == 1 && stats.idle == 0);

  int calls = 0;
  Fill(stream, bench->x, 8);
  OK(Stream_Copy, stream, &bench->y, &bench->x, NULL);
  SE_Execution* execution = Register(tracker, stream, &bench->y, 1);
  SE_Text* json = NULL;
  OK(Tracker_List, tracker, &json);
  CHECK(TextHas(json, "\"job\""));
  OK(Tracker_Unregister, tracker, 1);
  GIVES(SE_NOT_FOUND, Tracker_Unregister, tracker, 1);
  OK(Execution_AddCallback, execution, CountSuccess, &calls, Count);
  OK(Execution_BlockUntilDone, execution, PATIENCE);
  AwaitCount(&calls, 2);

  uint32_t number = 0;
  OK(Execution_Query, execution, &number);
  CHECK(number == 1);
  OUTPUT(SE_Profile, profile);
  OK(Execution_GetProfile, execution, &profile);
  CHECK(profile.is_final == 1 && profile.operations == 2);
  CHECK(profile.bytes_moved == kSize && profile.start_ns <= profile.end_ns);
  SE_DeviceMemoryBase result;
  number = 0;
  OK(Execution_CountResults, execution, &number);
  OK(Execution_GetResult, execution, 0, &result);
  CHECK(number == 1 && result.size == kSize && Holds(bench, result, 8));
  OK(Handle_Release, result.opaque);
  OK(Handle_Release, execution);

  int gate = 0;
  Hold(bench->stream, &gate);
  OK(StreamPool_Borrow, pool, SE_PRIORITY_NORMAL, &stream);
  OK(Stream_WaitStream, stream, bench->stream, NULL);
  execution = Register(tracker, stream, &bench->y, 2);
  OK(Execution_Cancel, execution);
  Count(&gate);
  GIVES(SE_CANCELLED, Execution_BlockUntilDone, execution, PATIENCE);
  OK(Stream_Synchronize, bench->stream, PATIENCE);
  OK(Handle_Release, execution);
  OK(Handle_Release, tracker);
  OK(Handle_Release, pool);
}

void UseForeignWork(const Bench* bench) {
  const int has_queues = (bench->device.capabilities & SE_CAN_NATIVE_QUEUES);
  const SE_BufferUse use = {bench->x, SE_ACCESS_READ, 0};
  SE_Section* section = NULL;
  void* of_section = NULL;
  OK(Stream_BeginSection, bench->stream,
     SIZED(SE_OpOptions, .uses = &use, .use_count = 1), PATIENCE, &section,
     &of_section);
  CHECK((of_section != NULL) == has_queues);
  OK(Section_End, section, SE_OK, NULL);

  void* native = NULL;
  SE_Lease* leases[2];
  if (!has_queues) {
    GIVES(SE_UNIMPLEMENTED, Stream_Export, bench->stream, &native, &leases[0]);
    return;
  }
  OK(Executor_GetNativeContext, bench->executor, &native);
  CHECK(native != NULL);
  OK(Stream_Export, bench->stream, &native, &leases[0]);
  CHECK(native == of_section);

  /* A fill through the import, seen through an import of its event. */
  int returned = 0;
  const SE_ImportOptions* counted = SIZED(SE_ImportOptions, .destructor = Count,
                                          .destructor_data = &returned);
  SE_Stream* stream = NULL;
  SE_Event* events[2];
  OK(Stream_Import, bench->executor, native, counted, &stream);
  Fill(stream, bench->x, 9);
  OK(Event_Create, bench->executor, &events[0]);
  OK(Stream_RecordEvent, stream, events[0]);
  OK(Event_Export, events[0], PATIENCE, &native, &leases[1]);
  CHECK(native != NULL);
  OK(Event_Import, bench->executor, native, counted, &events[1]);
  OK(Stream_WaitEvent, bench->other, events[1], NULL);
  OK(Stream_Copy, bench->other, &bench->y, &bench->x, NULL);
  CHECK(Holds(bench, bench->y, 9));

  OK(Handle_Release, stream);
  for (int i = 0; i < 2; ++i) OK(Handle_Release, events[i]);
  AwaitCount(&returned, 2);
  for (int i = 0; i < 2; ++i) OK(Handle_Release, leases[i]);
}
