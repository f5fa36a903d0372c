/* What the parts of the client share. */
#ifndef SE_TESTS_FROZEN_CLIENT_H_
#define SE_TESTS_FROZEN_CLIENT_H_

#define _POSIX_C_SOURCE 200809L

#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "se_c_api.h"

#define PATIENCE UINT64_C(60000000000)
#define SIZED(Type, ...) (&(Type){.struct_size = sizeof(Type), __VA_ARGS__})
#define OUTPUT(Type, name) Type name = {.struct_size = sizeof(Type)}

extern const SE_ExecutorApiFn* api;

/* An entry counts as called only through these two, so only if it succeeded or
 * gives no status. */
void NoteCalled(size_t offset);
#define ENTRY(name) (NoteCalled(offsetof(SE_ExecutorApiFn, name)), api->name)
#define OK(name, ...) \
  ExpectCode(__FILE__, __LINE__, ENTRY(name)(__VA_ARGS__), SE_OK)

/* The wording of messages is no part of the ABI, so only codes are checked. */
#define GIVES(code, name, ...) \
  ExpectCode(__FILE__, __LINE__, api->name(__VA_ARGS__), code)
#define CHECK(condition) \
  ((condition) ? (void)0 : Stop(__FILE__, __LINE__, #condition))
void ExpectCode(const char* file, int line, SE_Status* status, SE_Code code);
void Stop(const char* file, int line, const char* why);

/* A counter is an int. Count serves as a destructor. */
void Count(void* counter);
int CountOf(int* counter);
void AwaitCount(int* counter, int count);
/* Holds the stream until the counter is 1. */
void Hold(SE_Stream* stream, int* gate);
/* An SE_CallbackFn that counts, if the work has succeeded. */
void CountSuccess(void* counter, SE_Code code, const SE_Error* error);

/* Releases the text. */
int TextHas(SE_Text* text, const char* words);

/* A device, with what most parts need. Each buffer has kSize bytes. */
enum { kSize = 256 };
typedef struct Bench {
  SE_DeviceInfo device;
  SE_Executor* executor;
  SE_Allocator* allocator;
  SE_Stream* stream;
  SE_Stream* other;
  SE_DeviceMemoryBase x;
  SE_DeviceMemoryBase y;
} Bench;

void Fill(SE_Stream* stream, SE_DeviceMemoryBase memory, uint8_t byte);
/* Waits for the slice, and tells whether each of its bytes has this value. */
int Holds(const Bench* bench, SE_DeviceMemoryBase memory, uint8_t byte);

void UseExecutor(const Bench* bench);
void UseAllocators(const Bench* bench);
void UseChecks(const Bench* bench);
void UseBuffers(const Bench* bench);
void UseForeignMemory(const Bench* bench);
void UseCopies(const Bench* bench);
void UseOrder(const Bench* bench);
void UseFailures(const Bench* bench);
void UseKernels(const Bench* bench);
void UseExecutions(const Bench* bench);
void UseForeignWork(const Bench* bench);

#endif /* SE_TESTS_FROZEN_CLIENT_H_ */
