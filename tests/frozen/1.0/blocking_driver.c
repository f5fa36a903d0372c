/* A driver of the first tier, as a vendor wrote it for ABI 1.0: the eight
 * required functions. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "se_c_api.h"

#define MEMORY_SIZE (UINT64_C(512) << 20)

struct SE_DriverDevice {
  uint64_t used_bytes;
};

static SE_Code CountDevices(uint32_t* count, SE_Error* error) {
  (void)error;
  *count = 1;
  return SE_OK;
}

static SE_Code DescribeDevice(uint32_t ordinal, SE_DeviceInfo* info,
                              SE_Error* error) {
  (void)ordinal;
  (void)error;
  info->description = "Frozen blocking device";
  info->memory_size = MEMORY_SIZE;
  info->alignment = 16;
  return SE_OK;
}

static SE_Code OpenDevice(uint32_t ordinal, SE_DriverDevice** device,
                          SE_Error* error) {
  static SE_DriverDevice only;
  (void)ordinal;
  (void)error;
  *device = &only;
  return SE_OK;
}

static void CloseDevice(SE_DriverDevice* device) {
  if (device->used_bytes != 0) abort();
}

static SE_Code Allocate(SE_DriverDevice* device, uint64_t size,
                        uint64_t alignment, SE_DriverMemory** memory,
                        SE_Error* error) {
  (void)alignment;
  *memory = size <= MEMORY_SIZE - device->used_bytes ? malloc(size) : NULL;
  if (*memory == NULL) {
    snprintf(error->message, error->message_capacity, "the device is full");
    return SE_RESOURCE_EXHAUSTED;
  }
  device->used_bytes += size;
  return SE_OK;
}

static void Deallocate(SE_DriverDevice* device, SE_DriverMemory* memory,
                       uint64_t size) {
  device->used_bytes -= size;
  free(memory);
}

static SE_Code Read(SE_DriverDevice* device, void* destination,
                    SE_DriverMemory* source, uint64_t offset, uint64_t size,
                    SE_Error* error) {
  (void)device;
  (void)error;
  memcpy(destination, (char*)source + offset, size);
  return SE_OK;
}

static SE_Code Write(SE_DriverDevice* device, SE_DriverMemory* destination,
                     uint64_t offset, const void* source, uint64_t size,
                     SE_Error* error) {
  (void)device;
  (void)error;
  memcpy((char*)destination + offset, source, size);
  return SE_OK;
}

SE_Code SE_InitDriver(const SE_DriverParams* params, const SE_DriverFn** driver,
                      SE_Error* error) {
  static const SE_DriverFn kDriver = {
      .struct_size = sizeof(SE_DriverFn),
      .major = SE_ABI_MAJOR,
      .minor = SE_ABI_MINOR,
      .name = "frozen_blocking",
      .count_devices = CountDevices,
      .describe_device = DescribeDevice,
      .open_device = OpenDevice,
      .close_device = CloseDevice,
      .allocate = Allocate,
      .deallocate = Deallocate,
      .read = Read,
      .write = Write,
  };
  (void)params;
  (void)error;
  *driver = &kDriver;
  return SE_OK;
}
