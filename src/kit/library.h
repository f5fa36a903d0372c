// Opening a vendor's library.
#ifndef SE_KIT_LIBRARY_H_
#define SE_KIT_LIBRARY_H_

#include <dlfcn.h>

#include <string>

#include "kit/shortage.h"

namespace se::kit {

struct Library {
  void* handle = nullptr;
  // If the handle is null: why, and whether that may pass.
  std::string failure;
  bool is_shortage = false;
};

inline Library OpenLibrary(const std::string& file) {
  // Once the loader has failed to open its cache of libraries, it never tries
  // again.
  if (const Limit limit = DescriptorShortage(1)) {
    return {nullptr, file + ": " + limit.text(), true};
  }
  void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle != nullptr) return {handle, "", false};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): per thread in glibc
  const std::string words = dlerror();
  const Limit limit = LimitBehindDlerror(words.c_str());
  return {nullptr, words + limit.separator() + limit.text(), bool{limit}};
}

}  // namespace se::kit

#endif  // SE_KIT_LIBRARY_H_
