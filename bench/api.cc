#include "api.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

namespace se::bench {

const SE_ExecutorApiFn& Api() {
  static const SE_ExecutorApiFn* const api = [] {
    const char* path = std::getenv("SE_RUNTIME_LIBRARY");
    void* library = dlopen(path != nullptr ? path : SE_BUILT_LIBRARY, RTLD_NOW);
    if (library == nullptr) {
      std::fprintf(stderr, "%s\n", dlerror());
      std::exit(1);
    }
    return reinterpret_cast<SE_GetApiFn>(dlsym(library, "SE_GetApi"))(
        SE_ABI_MAJOR);
  }();
  return *api;
}

void Die(SE_Status* status) {
  std::fprintf(stderr, "%s\n", Api().Status_Message(status));
  std::exit(1);
}

}  // namespace se::bench
