/* A client as a user wrote it for ABI 1.0. It calls every entry of that version
 * on the library that SE_RUNTIME_LIBRARY names, and checks the results.
 *
 * Usage: client BLOCKING_DRIVER NATIVE_DRIVER */
#include "client.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <time.h>

const SE_ExecutorApiFn* api;

static char called[sizeof(SE_ExecutorApiFn)];

void NoteCalled(size_t offset) { called[offset] = 1; }

void Stop(const char* file, int line, const char* why) {
  printf("%s:%d: %s\n", file, line, why);
  exit(1);
}

void ExpectCode(const char* file, int line, SE_Status* status, SE_Code code) {
  if (api->Status_Code(status) != code) {
    Stop(file, line, status ? api->Status_Message(status) : "it succeeded");
  }
  api->Status_Release(status);
}

void Count(void* counter) {
  __atomic_add_fetch((int*)counter, 1, __ATOMIC_SEQ_CST);
}

int CountOf(int* counter) { return __atomic_load_n(counter, __ATOMIC_SEQ_CST); }

void AwaitCount(int* counter, int count) {
  const struct timespec nap = {0, 100000};
  for (uint64_t naps = 0; CountOf(counter) < count; ++naps) {
    CHECK(naps * nap.tv_nsec < PATIENCE);
    nanosleep(&nap, NULL);
  }
  CHECK(CountOf(counter) == count);
}

static SE_Code PassGate(void* gate, SE_Error* error) {
  (void)error;
  AwaitCount(gate, 1);
  return SE_OK;
}

void Hold(SE_Stream* stream, int* gate) {
  OK(Stream_EnqueueHostFunction, stream, PassGate, gate, NULL);
}

void CountSuccess(void* counter, SE_Code code, const SE_Error* error) {
  CHECK(code == SE_OK && error->message[0] == '\0');
  Count(counter);
}

int TextHas(SE_Text* text, const char* words) {
  const char* data = NULL;
  uint64_t size = 0;
  OK(Text_Get, text, &data, &size);
  const int has = strlen(data) == size && strstr(data, words) != NULL;
  OK(Handle_Release, text);
  return has;
}

void Fill(SE_Stream* stream, SE_DeviceMemoryBase memory, uint8_t byte) {
  OK(Stream_Fill, stream, &memory, &byte, 1, NULL);
}

int Holds(const Bench* bench, SE_DeviceMemoryBase memory, uint8_t byte) {
  uint8_t bytes[kSize];
  OK(Memory_Synchronize, &memory, PATIENCE);
  OK(Executor_CopyToHost, bench->executor, bytes, memory.size, &memory);
  return bytes[0] == byte && memcmp(bytes, bytes + 1, memory.size - 1) == 0;
}

static void* Load(const char* path, const char* symbol) {
  void* library = dlopen(path, RTLD_NOW);
  if (library == NULL) Stop(__FILE__, __LINE__, dlerror());
  return dlsym(library, symbol);
}

static void UseRuntime(const char* blocking_path, const char* native_path) {
  CHECK(api->major == SE_ABI_MAJOR && api->struct_size >= sizeof(*api));
  CHECK(strchr(ENTRY(Runtime_Version)(), '.') != NULL);
  OK(Runtime_Set, "FROZEN_DESCRIPTION", " As set ");
  GIVES(SE_INVALID_ARGUMENT, Runtime_Set, "SE_MEMORY_LIMIT", "-1");
  OK(Runtime_AddDriver, (SE_InitDriverFn)Load(blocking_path, "SE_InitDriver"));
  OK(Runtime_LoadDriver, native_path);

  uint32_t count = 0;
  int found = 0;
  OUTPUT(SE_DriverInfo, driver);
  OK(Runtime_CountDrivers, &count);
  for (uint32_t index = 0; index < count; ++index) {
    OK(Runtime_DescribeDriver, index, &driver);
    if (strcmp(driver.name, "frozen_native") != 0) continue;
    CHECK(driver.code == SE_OK && driver.device_count == 2);
    CHECK(strcmp(driver.version, "1.0") == 0 && driver.reason[0] == '\0');
    CHECK(driver.abi_major == SE_ABI_MAJOR && driver.abi_minor == SE_ABI_MINOR);
    ++found;
  }
  GIVES(SE_OUT_OF_RANGE, Runtime_DescribeDriver, count, &driver);

  const uint64_t everything = SE_CAN_NATIVE_QUEUES | SE_CAN_KERNELS |
                              SE_CAN_FILL | SE_CAN_DEVICE_COPY |
                              SE_CAN_PEER_COPY | SE_CAN_PIN |
                              SE_CAN_NATIVE_HANDLES | SE_CAN_MEMORY_USAGE;
  OUTPUT(SE_DeviceInfo, device);
  OK(Runtime_CountDevices, &count);
  for (uint32_t index = 0; index < count; ++index) {
    OK(Runtime_DescribeDevice, index, &device);
    CHECK(index != 0 || strcmp(device.name, "host:0") == 0);
    if (strcmp(device.name, "frozen_native:1") != 0) continue;
    CHECK(device.ordinal == 1 && strcmp(device.description, "As set") == 0);
    CHECK((device.capabilities & everything) == everything);
    CHECK(device.alignment == 256 && device.compute_units > 0);
    ++found;
  }
  CHECK(found == 2);
}

static void UseDevice(const char* name, void (*use)(const Bench*)) {
  Bench bench = {.device.struct_size = sizeof(SE_DeviceInfo)};
  OK(Executor_Open, SIZED(SE_ExecutorOptions, .device = name), &bench.executor);
  OK(Executor_Describe, bench.executor, &bench.device);
  CHECK(strcmp(bench.device.name, name) == 0);
  OK(Executor_GetAllocator, bench.executor, SE_MEMORY_DEVICE, &bench.allocator);
  OK(Stream_Create, bench.executor, NULL, &bench.stream);
  OK(Stream_Create, bench.executor, NULL, &bench.other);
  OK(Allocator_Allocate, bench.allocator, kSize, NULL, &bench.x);
  OK(Allocator_Allocate, bench.allocator, kSize, NULL, &bench.y);
  use(&bench);
  OK(Memory_Free, &bench.x);
  OK(Memory_Free, &bench.y);
  OK(Handle_Release, bench.stream);
  OK(Handle_Release, bench.other);
  OK(Handle_Release, bench.allocator);
  OK(Executor_SynchronizeAll, bench.executor, PATIENCE);
  OK(Handle_Release, bench.executor);
}

static void CheckThatNoEntryWasMissed(void) {
  int missed = 0;
  for (size_t offset = offsetof(SE_ExecutorApiFn, Status_Code);
       offset < sizeof(called); offset += sizeof(api->Status_Code)) {
    if (called[offset]) continue;
    printf("the entry at offset %zu of the table was never called\n", offset);
    ++missed;
  }
  CHECK(missed == 0);
}

int main(int argc, char** argv) {
  const char* const devices[] = {"host:0", "frozen_blocking:0",
                                 "frozen_native:1"};
  void (*const parts[])(const Bench*) = {
      UseExecutor,      UseAllocators, UseChecks,     UseBuffers,
      UseForeignMemory, UseCopies,     UseOrder,      UseFailures,
      UseKernels,       UseExecutions, UseForeignWork};
  const char* path = getenv("SE_RUNTIME_LIBRARY");
  CHECK(argc == 3);
  api = ((SE_GetApiFn)Load(path ? path : "libse_runtime.so.1", "SE_GetApi"))(
      SE_ABI_MAJOR);
  CHECK(api != NULL);

  UseRuntime(argv[1], argv[2]);
  int passed = 1;
  for (size_t i = 0; i < sizeof(devices) / sizeof(*devices); ++i) {
    printf("%s\n", devices[i]);
    for (size_t j = 0; j < sizeof(parts) / sizeof(*parts); ++j, ++passed) {
      UseDevice(devices[i], parts[j]);
    }
  }
  CheckThatNoEntryWasMissed();
  printf("%d passed, 0 failed\n", passed + 1);
  return 0;
}
