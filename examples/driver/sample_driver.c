/* The smallest useful driver: the eight required functions.
 *
 * Its "device" keeps each allocation in a table and hands out only the row's
 * number, so the host can reach the bytes through read and write alone. The
 * runtime adds streams, events, timers, pools and checks. As the driver takes
 * the default concurrency, all calls come from one thread: it needs no locks.
 */
#include <inttypes.h>
#include <se_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MEMORY_SIZE (UINT64_C(512) << 20)
#define MAX_ALLOCATIONS 65536

/* The header leaves this type for the driver to define. */
struct SE_DriverDevice {
  uint64_t used_bytes;
  unsigned char* rows[MAX_ALLOCATIONS]; /* NULL if the row is free */
};

/* A handle may be anything but NULL, so it is the row plus one. */
static SE_DriverMemory* HandleOf(uintptr_t row) {
  return (SE_DriverMemory*)(row + 1);
}

static uintptr_t RowOf(SE_DriverMemory* memory) {
  return (uintptr_t)memory - 1;
}

/* A real driver looks for its hardware here, and says why if there is none. */
static SE_Code CountDevices(uint32_t* count, SE_Error* error) {
  (void)error;
  *count = 1;
  return SE_OK;
}

static SE_Code DescribeDevice(uint32_t ordinal, SE_DeviceInfo* info,
                              SE_Error* error) {
  (void)ordinal;
  (void)error;
  info->description = "Sample device";
  info->memory_size = MEMORY_SIZE;
  info->alignment = 16; /* what malloc gives */
  return SE_OK;
}

static SE_Code OpenDevice(uint32_t ordinal, SE_DriverDevice** device,
                          SE_Error* error) {
  *device = calloc(1, sizeof **device);
  if (*device == NULL) {
    snprintf(error->message, error->message_capacity,
             "no host memory to open device %" PRIu32, ordinal);
    return SE_RESOURCE_EXHAUSTED;
  }
  return SE_OK;
}

/* By now the runtime has given every allocation back. */
static void CloseDevice(SE_DriverDevice* device) { free(device); }

static SE_Code Allocate(SE_DriverDevice* device, uint64_t size,
                        uint64_t alignment, SE_DriverMemory** memory,
                        SE_Error* error) {
  const uint64_t free_bytes = MEMORY_SIZE - device->used_bytes;
  uintptr_t row = 0;
  (void)alignment; /* never more than DescribeDevice offers */
  while (row < MAX_ALLOCATIONS && device->rows[row] != NULL) ++row;
  if (row == MAX_ALLOCATIONS) {
    snprintf(error->message, error->message_capacity,
             "all %d allocations are taken", MAX_ALLOCATIONS);
    return SE_RESOURCE_EXHAUSTED;
  }
  if (size <= free_bytes) device->rows[row] = malloc(size);
  if (device->rows[row] == NULL) {
    snprintf(error->message, error->message_capacity,
             "no room for %" PRIu64 " bytes; %" PRIu64 " are free", size,
             free_bytes);
    return SE_RESOURCE_EXHAUSTED;
  }
  device->used_bytes += size;
  *memory = HandleOf(row);
  return SE_OK;
}

static void Deallocate(SE_DriverDevice* device, SE_DriverMemory* memory,
                       uint64_t size) {
  free(device->rows[RowOf(memory)]);
  device->rows[RowOf(memory)] = NULL;
  device->used_bytes -= size;
}

/* The runtime has checked the handle and the range. */
static SE_Code Read(SE_DriverDevice* device, void* destination,
                    SE_DriverMemory* source, uint64_t offset, uint64_t size,
                    SE_Error* error) {
  (void)error;
  memcpy(destination, device->rows[RowOf(source)] + offset, size);
  return SE_OK;
}

static SE_Code Write(SE_DriverDevice* device, SE_DriverMemory* destination,
                     uint64_t offset, const void* source, uint64_t size,
                     SE_Error* error) {
  (void)error;
  memcpy(device->rows[RowOf(destination)] + offset, source, size);
  return SE_OK;
}

static const SE_DriverFn kDriver = {
    .struct_size = sizeof(SE_DriverFn),
    .major = SE_ABI_MAJOR,
    .minor = SE_ABI_MINOR,
    .name = "sample",
    .version = "1.0",
    .count_devices = CountDevices,
    .describe_device = DescribeDevice,
    .open_device = OpenDevice,
    .close_device = CloseDevice,
    .allocate = Allocate,
    .deallocate = Deallocate,
    .read = Read,
    .write = Write,
};

/* The runtime compares the table's version with its own. */
SE_Code SE_InitDriver(const SE_DriverParams* params, const SE_DriverFn** driver,
                      SE_Error* error) {
  (void)params;
  (void)error;
  *driver = &kDriver;
  return SE_OK;
}
