// An OpenCL implementation that meets one of the system's limits may abort the
// process, or take the shortage for a lasting fact; the ICD loader and PoCL do
// both. So before a step that needs much, the driver sees whether there is
// room.
#ifndef SE_DRIVERS_OPENCL_ROOM_H_
#define SE_DRIVERS_OPENCL_ROOM_H_

#include <pthread.h>

#include <cstdint>

namespace se::opencl {

// Each throws RESOURCE_EXHAUSTED, with the limit that is in the way.

// For the ICD loader to load the vendors' libraries.
void RequireRoomForPlatforms();
// For PoCL to start its threads.
void RequireRoomForPocl();

// These three are for devices on the processor.
void RequireRoomToAllocate(uint64_t size);
void RequireRoomToBuild();
void RequireRoomToLink();

// pthread_create, for a thread that takes no signal that is meant for the
// program.
bool StartQuietThread(pthread_t* thread, void* (*body)(void*), void* argument);

}  // namespace se::opencl

#endif  // SE_DRIVERS_OPENCL_ROOM_H_
