/* A driver of the second tier, as a vendor wrote it for ABI 1.0: two devices
 * with native queues, every optional entry and an extension. Their memory is
 * the heap, and their modules are tables of host kernels. */
#include "native_queues.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MEMORY_SIZE (UINT64_C(512) << 20)
#define MAX_LOCAL_MEMORY 65536
#define ALIGNMENT 256
#define DL_EXT_DEV 12

struct SE_DriverDevice {
  uint32_t ordinal;
  uint64_t used_bytes; /* atomic */
};

static const SE_DriverParams* runtime;

static SE_Code Refuse(SE_Error* error, SE_Code code, const char* why) {
  snprintf(error->message, error->message_capacity, "%s", why);
  return code;
}

static char* At(SE_DriverMemory* memory, uint64_t offset) {
  return (char*)memory + offset;
}

/* --- Devices and memory -------------------------------------------------- */

static SE_Code CountDevices(uint32_t* count, SE_Error* error) {
  (void)error;
  *count = 2;
  return SE_OK;
}

static SE_Code DescribeDevice(uint32_t ordinal, SE_DeviceInfo* info,
                              SE_Error* error) {
  const char* description = runtime->get_setting("FROZEN_DESCRIPTION");
  (void)ordinal;
  (void)error;
  info->description = description ? description : "Frozen native device";
  info->module_formats = SE_FORMAT_HOST_TABLE;
  info->flags = SE_DEVICE_RAW_ADDRESSES;
  info->memory_size = info->max_allocation_size = MEMORY_SIZE;
  info->alignment = ALIGNMENT;
  info->max_alignment = 4096;
  info->max_local_memory = MAX_LOCAL_MEMORY;
  info->compute_units = runtime->count_cores();
  info->max_group_items = 1024;
  info->dlpack_device_type = DL_EXT_DEV;
  return SE_OK;
}

static SE_Code OpenDevice(uint32_t ordinal, SE_DriverDevice** device,
                          SE_Error* error) {
  static SE_DriverDevice devices[] = {{0, 0}, {1, 0}};
  (void)error;
  *device = &devices[ordinal];
  return SE_OK;
}

static uint64_t AddUsedBytes(SE_DriverDevice* device, uint64_t bytes) {
  return __atomic_add_fetch(&device->used_bytes, bytes, __ATOMIC_RELAXED);
}

static void CloseDevice(SE_DriverDevice* device) {
  if (AddUsedBytes(device, 0) != 0) abort();
}

static SE_Code Allocate(SE_DriverDevice* device, uint64_t size,
                        uint64_t alignment, SE_DriverMemory** memory,
                        SE_Error* error) {
  void* address = NULL;
  if (AddUsedBytes(device, size) > MEMORY_SIZE ||
      posix_memalign(&address, alignment, size) != 0) {
    AddUsedBytes(device, -size);
    return Refuse(error, SE_RESOURCE_EXHAUSTED, "the device is full");
  }
  *memory = address;
  return SE_OK;
}

static void Deallocate(SE_DriverDevice* device, SE_DriverMemory* memory,
                       uint64_t size) {
  AddUsedBytes(device, -size);
  free(memory);
}

static SE_Code MemoryUsage(SE_DriverDevice* device, uint64_t* free_bytes,
                           uint64_t* total_bytes, SE_Error* error) {
  const uint64_t used = AddUsedBytes(device, 0);
  (void)error;
  *free_bytes = used < MEMORY_SIZE ? MEMORY_SIZE - used : 0;
  *total_bytes = MEMORY_SIZE;
  return SE_OK;
}

/* The devices reach all host memory as it is. */
static SE_Code Pin(SE_DriverDevice* device, void* address, uint64_t size,
                   SE_Error* error) {
  (void)device;
  return address != NULL && size != 0
             ? SE_OK
             : Refuse(error, SE_INVALID_ARGUMENT, "nothing to pin");
}

static void Unpin(SE_DriverDevice* device, void* address, uint64_t size) {
  (void)device;
  if (address == NULL || size == 0) abort();
}

static SE_Code AllocatePinned(SE_DriverDevice* device, uint64_t size,
                              void** address, SE_Error* error) {
  (void)device;
  *address = malloc(size);
  return *address != NULL
             ? SE_OK
             : Refuse(error, SE_RESOURCE_EXHAUSTED, "the host is full");
}

static void DeallocatePinned(SE_DriverDevice* device, void* address,
                             uint64_t size) {
  Unpin(device, address, size);
  free(address);
}

/* --- Copies and fills ---------------------------------------------------- */

typedef struct Transfer {
  Work work;
  char* destination;
  const char* source;
  uint64_t size;
  char pattern[4];
} Transfer;

static SE_Code RunCopy(Work* work, SE_Error* error) {
  const Transfer* copy = (Transfer*)work;
  (void)error;
  memcpy(copy->destination, copy->source, copy->size);
  return SE_OK;
}

static SE_Code Move(SE_DriverQueue* queue, void* destination,
                    const void* source, uint64_t size, SE_Error* error) {
  Transfer* copy = NewWork(sizeof(Transfer), RunCopy);
  copy->destination = destination;
  copy->source = source;
  copy->size = size;
  return Submit(queue, &copy->work, error);
}

static SE_Code QueueRead(SE_DriverDevice* device, SE_DriverQueue* queue,
                         void* destination, SE_DriverMemory* source,
                         uint64_t offset, uint64_t size, SE_Error* error) {
  (void)device;
  return Move(queue, destination, At(source, offset), size, error);
}

static SE_Code QueueWrite(SE_DriverDevice* device, SE_DriverQueue* queue,
                          SE_DriverMemory* destination, uint64_t offset,
                          const void* source, uint64_t size, SE_Error* error) {
  (void)device;
  return Move(queue, At(destination, offset), source, size, error);
}

static SE_Code Read(SE_DriverDevice* device, void* destination,
                    SE_DriverMemory* source, uint64_t offset, uint64_t size,
                    SE_Error* error) {
  return QueueRead(device, NULL, destination, source, offset, size, error);
}

static SE_Code Write(SE_DriverDevice* device, SE_DriverMemory* destination,
                     uint64_t offset, const void* source, uint64_t size,
                     SE_Error* error) {
  return QueueWrite(device, NULL, destination, offset, source, size, error);
}

static SE_Code Copy(SE_DriverDevice* device, SE_DriverQueue* queue,
                    SE_DriverMemory* destination, uint64_t destination_offset,
                    SE_DriverMemory* source, uint64_t source_offset,
                    uint64_t size, SE_Error* error) {
  return QueueWrite(device, queue, destination, destination_offset,
                    At(source, source_offset), size, error);
}

static uint32_t CanCopy(uint32_t destination_ordinal, uint32_t source_ordinal) {
  return destination_ordinal != source_ordinal;
}

static SE_Code PeerCopy(SE_DriverQueue* queue,
                        SE_DriverDevice* destination_device,
                        SE_DriverMemory* destination,
                        uint64_t destination_offset,
                        SE_DriverDevice* source_device, SE_DriverMemory* source,
                        uint64_t source_offset, uint64_t size,
                        SE_Error* error) {
  if (!CanCopy(destination_device->ordinal, source_device->ordinal)) abort();
  return Copy(destination_device, queue, destination, destination_offset,
              source, source_offset, size, error);
}

enum { kFillBlock = 1 << 16 };

static void FillBlocks(void* data, uint64_t begin, uint64_t end) {
  const Transfer* fill = data;
  char* first = fill->destination + begin * kFillBlock;
  const uint64_t stop = end * kFillBlock;
  const uint64_t size =
      (stop < fill->size ? stop : fill->size) - begin * kFillBlock;
  memcpy(first, fill->pattern, size < 4 ? size : 4);
  for (uint64_t done = 4; done < size; done *= 2) {
    memcpy(first + done, first, done < size - done ? done : size - done);
  }
}

static SE_Code RunFill(Work* work, SE_Error* error) {
  const uint64_t size = ((Transfer*)work)->size;
  (void)error;
  runtime->parallel_for((size + kFillBlock - 1) / kFillBlock, FillBlocks, work);
  return SE_OK;
}

static SE_Code Fill(SE_DriverDevice* device, SE_DriverQueue* queue,
                    SE_DriverMemory* destination, uint64_t offset,
                    uint64_t size, const void* pattern, uint32_t pattern_size,
                    SE_Error* error) {
  Transfer* fill = NewWork(sizeof(Transfer), RunFill);
  (void)device;
  fill->destination = At(destination, offset);
  fill->size = size;
  for (uint32_t at = 0; at < 4; at += pattern_size) {
    memcpy(fill->pattern + at, pattern, pattern_size);
  }
  return Submit(queue, &fill->work, error);
}

/* --- Kernels ------------------------------------------------------------- */

/* The names and parameters stay the client's. */
struct SE_DriverModule {
  uint64_t count;
  SE_HostKernel kernels[];
};

struct SE_DriverKernel {
  SE_HostKernelFn function;
};

static SE_Code LoadModule(SE_DriverDevice* device, const char* format,
                          const void* data, uint64_t size,
                          SE_DriverModule** module, SE_Error* error) {
  (void)device;
  if (strcmp(format, SE_FORMAT_HOST_TABLE) != 0) abort();
  *module = malloc(sizeof(**module) + size);
  if (*module == NULL) return Refuse(error, SE_RESOURCE_EXHAUSTED, "no room");
  (*module)->count = size / sizeof(SE_HostKernel);
  memcpy((*module)->kernels, data, size);
  return SE_OK;
}

static void UnloadModule(SE_DriverDevice* device, SE_DriverModule* module) {
  (void)device;
  free(module);
}

static SE_Code GetKernel(SE_DriverDevice* device, SE_DriverModule* module,
                         const char* name, SE_DriverKernel** kernel,
                         SE_KernelInfo* info, SE_Error* error) {
  (void)device;
  for (uint64_t i = 0; i < module->count; ++i) {
    const SE_HostKernel* entry = &module->kernels[i];
    if (strcmp(entry->name, name) != 0) continue;
    *kernel = malloc(sizeof(**kernel));
    if (*kernel == NULL) return Refuse(error, SE_RESOURCE_EXHAUSTED, "no room");
    (*kernel)->function = entry->function;
    info->params = entry->params;
    info->param_count = entry->param_count;
    info->flags =
        entry->param_count > 0 ? SE_KERNEL_PARAMS_KNOWN : entry->flags;
    return SE_OK;
  }
  snprintf(error->message, error->message_capacity, "no kernel %s", name);
  return SE_NOT_FOUND;
}

static void ReleaseKernel(SE_DriverDevice* device, SE_DriverKernel* kernel) {
  (void)device;
  free(kernel);
}

/* The scalars and the local memory follow the arguments. */
typedef struct Grid {
  Work work;
  SE_HostKernelFn function;
  SE_HostKernelCall call;
  SE_HostArg args[];
} Grid;

static SE_Code RunGrid(Work* work, SE_Error* error) {
  Grid* grid = (Grid*)work;
  uint32_t* group = grid->call.group;
  const uint32_t* groups = grid->call.groups;
  for (group[2] = 0; group[2] < groups[2]; ++group[2]) {
    for (group[1] = 0; group[1] < groups[1]; ++group[1]) {
      for (group[0] = 0; group[0] < groups[0]; ++group[0]) {
        const SE_Code code = grid->function(&grid->call, error);
        if (code != SE_OK) return code;
      }
    }
  }
  return SE_OK;
}

static SE_Code Launch(SE_DriverDevice* device, SE_DriverQueue* queue,
                      SE_DriverKernel* kernel, const SE_LaunchDims* dims,
                      const SE_DriverArg* args, uint32_t arg_count,
                      SE_Error* error) {
  enum { kArgAlignment = 64 };
  uint64_t size = sizeof(Grid) + arg_count * sizeof(SE_HostArg);
  (void)device;
  for (uint32_t i = 0; i < arg_count; ++i) {
    if (args[i].kind != SE_ARG_BUFFER) size += kArgAlignment + args[i].size;
  }
  Grid* grid = NewWork(size, RunGrid);
  grid->function = kernel->function;
  grid->call.struct_size = sizeof(grid->call);
  grid->call.args = grid->args;
  grid->call.arg_count = arg_count;
  memcpy(grid->call.groups, dims->groups, sizeof(dims->groups));
  memcpy(grid->call.group_size, dims->group_size, sizeof(dims->group_size));

  char* spare = (char*)(grid->args + arg_count);
  for (uint32_t i = 0; i < arg_count; ++i) {
    const SE_DriverArg* arg = &args[i];
    grid->args[i].size = arg->size;
    if (arg->kind != SE_ARG_BUFFER) {
      spare += -(uintptr_t)spare % kArgAlignment;
      if (arg->kind == SE_ARG_SCALAR) memcpy(spare, arg->data, arg->size);
      grid->args[i].data = spare;
      spare += arg->size;
    } else if (arg->memory != NULL) {
      grid->args[i].data = At(arg->memory, arg->offset);
    }
  }
  return Submit(queue, &grid->work, error);
}

/* --- Native handles, which are the driver's own -------------------------- */

static void* ExportMemory(SE_DriverDevice* device, SE_DriverMemory* memory) {
  (void)device;
  return memory;
}

static SE_Code ImportMemory(SE_DriverDevice* device, void* native,
                            uint64_t size, SE_DriverMemory** memory,
                            SE_Error* error) {
  *memory = native;
  return Pin(device, native, size, error);
}

static void ForgetMemory(SE_DriverDevice* device, SE_DriverMemory* memory) {
  Unpin(device, memory, 1);
}

static void* ExportContext(SE_DriverDevice* device) { return device; }

static void* ExportQueue(SE_DriverDevice* device, SE_DriverQueue* queue) {
  (void)device;
  return queue;
}

static void* ExportEvent(SE_DriverDevice* device, SE_DriverEvent* event) {
  (void)device;
  return event;
}

/* --- The tables ---------------------------------------------------------- */

static uint32_t OrdinalOf(SE_DriverDevice* device) { return device->ordinal; }

/* These name no fields, so that the compiler tells of one that is missing. */
static const void* GetGroup(uint32_t ordinal, const char* name) {
  static const SE_DriverTransferFn kTransfer = {sizeof(kTransfer), Copy, Fill};
  static const SE_DriverPeerFn kPeer = {sizeof(kPeer), CanCopy, PeerCopy};
  static const SE_DriverPinnedFn kPinned = {sizeof(kPinned), Pin, Unpin,
                                            AllocatePinned, DeallocatePinned};
  static const SE_DriverKernelFn kKernels = {sizeof(kKernels), LoadModule,
                                             UnloadModule,     GetKernel,
                                             ReleaseKernel,    Launch};
  static const SE_DriverQueueFn kQueues = {
      sizeof(kQueues), CreateQueue,  DestroyQueue, QueueRead, QueueWrite,
      RecordEvent,     ReleaseEvent, QueryEvent,   WaitEvent, Elapsed};
  static const SE_DriverNativeFn kNative = {
      sizeof(kNative), ExportMemory, ImportMemory, ForgetMemory, ExportContext,
      ExportQueue,     ImportQueue,  ExportEvent,  ImportEvent};
  static uint32_t (*const kExtension)(SE_DriverDevice*) = OrdinalOf;
  (void)ordinal;
  if (strcmp(name, SE_GROUP_TRANSFER) == 0) return &kTransfer;
  if (strcmp(name, SE_GROUP_PEER) == 0) return &kPeer;
  if (strcmp(name, SE_GROUP_PINNED) == 0) return &kPinned;
  if (strcmp(name, SE_GROUP_KERNELS) == 0) return &kKernels;
  if (strcmp(name, SE_GROUP_QUEUES) == 0) return &kQueues;
  if (strcmp(name, SE_GROUP_NATIVE) == 0) return &kNative;
  return strcmp(name, "frozen.ordinal") == 0 ? &kExtension : NULL;
}

SE_Code SE_InitDriver(const SE_DriverParams* params, const SE_DriverFn** driver,
                      SE_Error* error) {
  static const SE_DriverFn kDriver = {sizeof(kDriver),
                                      SE_ABI_MAJOR,
                                      SE_ABI_MINOR,
                                      "frozen_native",
                                      "1.0",
                                      SE_CONCURRENCY_FREE,
                                      0,
                                      CountDevices,
                                      DescribeDevice,
                                      OpenDevice,
                                      CloseDevice,
                                      Allocate,
                                      Deallocate,
                                      Read,
                                      Write,
                                      GetGroup,
                                      MemoryUsage};
  if (params->major != SE_ABI_MAJOR) {
    return Refuse(error, SE_FAILED_PRECONDITION, "another major version");
  }
  runtime = params;
  *driver = &kDriver;
  return SE_OK;
}
