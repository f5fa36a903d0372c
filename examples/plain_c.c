/* A client with nothing but the header and dlopen: it sends a text to the
 * device and back.
 *
 *   cc -Iinclude examples/plain_c.c -ldl -o plain_c
 */

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "se_c_api.h"

static const SE_ExecutorApiFn* load_runtime(void) {
  const char* path = getenv("SE_RUNTIME_LIBRARY");
  if (path == NULL || *path == '\0') path = "libse_runtime.so.1";
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  void* symbol = library != NULL ? dlsym(library, "SE_GetApi") : NULL;
  if (symbol == NULL) {
    fprintf(stderr, "cannot load the runtime: %s\n", dlerror());
    return NULL;
  }

  /* ISO C has no cast from an object pointer to a function pointer. */
  SE_GetApiFn get_api;
  memcpy(&get_api, &symbol, sizeof(get_api));
  const SE_ExecutorApiFn* api = get_api(SE_ABI_MAJOR);
  if (api == NULL) {
    fprintf(stderr, "%s has ABI %u, but this program needs ABI %d\n", path,
            get_api(0)->major, SE_ABI_MAJOR);
  }
  return api;
}

/* Prints and releases a failure. */
static int ok(const SE_ExecutorApiFn* api, SE_Status* status) {
  if (status == NULL) return 1;
  fprintf(stderr, "%s\n", api->Status_Message(status));
  api->Status_Release(status);
  return 0;
}

static void release(const SE_ExecutorApiFn* api, void* handle) {
  if (handle != NULL) ok(api, api->Handle_Release(handle));
}

int main(void) {
  const SE_ExecutorApiFn* api = load_runtime();
  if (api == NULL) return 1;

  /* Static, since queued copies borrow them even if a later call fails. */
  static const char sent[] = "there and back again";
  static char received[sizeof(sent)];
  const uint64_t size = sizeof(sent);

  SE_Executor* executor = NULL;
  SE_Allocator* allocator = NULL;
  SE_Stream* stream = NULL;
  SE_DeviceMemoryBase memory = {NULL, 0, 0};
  SE_DeviceInfo device = {.struct_size = sizeof(device)};

  const int done =
      ok(api, api->Executor_Open(NULL, &executor)) &&
      ok(api, api->Executor_Describe(executor, &device)) &&
      ok(api,
         api->Executor_GetAllocator(executor, SE_MEMORY_DEVICE, &allocator)) &&
      ok(api, api->Allocator_Allocate(allocator, size, NULL, &memory)) &&
      ok(api, api->Stream_Create(executor, NULL, &stream)) &&
      ok(api, api->Stream_CopyFromHost(stream, &memory, sent, size, NULL)) &&
      ok(api, api->Stream_CopyToHost(stream, received, size, &memory, NULL)) &&
      ok(api, api->Stream_Synchronize(stream, SE_WAIT_FOREVER));
  if (done) printf("%s: %s\n", device.name, received);

  release(api, memory.opaque);
  release(api, stream);
  release(api, allocator);
  release(api, executor);
  return done ? 0 : 1;
}
