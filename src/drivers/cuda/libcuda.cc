#include "libcuda.h"

#include <dlfcn.h>

#include "kit/spellings.h"

namespace se::cuda {

std::string Libcuda::Open(const char* path) {
  if (path != nullptr && kit::IsOff(path)) {
    return "SE_CUDA_LIBRARY turns CUDA off";
  }
  std::string file(kit::NamedFile(path));
  if (file.empty()) file = "libcuda.so.1";
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    return std::string("NVIDIA's driver cannot be loaded: ") + dlerror();
  }
  get_address_ = reinterpret_cast<PFN_cuGetProcAddress_v12000>(
      dlsym(library, "cuGetProcAddress_v2"));
  if (get_address_ == nullptr) {
    return file + " lacks cuGetProcAddress_v2: a driver for CUDA 12.0 or " +
           "later is needed";
  }
  void* unused = nullptr;
  if (get_address_("cuInit", &unused, 2000, CU_GET_PROC_ADDRESS_LEGACY_STREAM,
                   nullptr) == CUDA_ERROR_STUB_LIBRARY) {
    return file + " is the toolkit's stub, which serves only for linking; " +
           "is a stubs folder on LD_LIBRARY_PATH?";
  }

#define SE_CUDA_FIND(name, since) \
  name = reinterpret_cast<decltype(name)>(Find("cu" #name, since));
#define SE_CUDA_REQUIRE(name, since) \
  SE_CUDA_FIND(name, since)          \
  if (name == nullptr) return file + " lacks cu" #name;
  SE_CUDA_FUNCTIONS(SE_CUDA_REQUIRE)
  SE_CUDA_OPTIONAL_FUNCTIONS(SE_CUDA_FIND)
#undef SE_CUDA_REQUIRE
#undef SE_CUDA_FIND

  CUresult result = Init(0);
  if (result == CUDA_SUCCESS) result = DriverGetVersion(&version);
  return result == CUDA_SUCCESS ? "" : "CUDA cannot start: " + Explain(result);
}

void* Libcuda::Find(const char* name, int since) const {
  // A version beyond the library's is an error, but a name that it does not
  // know is a success that gives null.
  void* function = nullptr;
  const CUresult result = get_address_(
      name, &function, since, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
  return result == CUDA_SUCCESS ? function : nullptr;
}

std::string Libcuda::Explain(CUresult result) const {
  const char* name = nullptr;
  const char* meaning = nullptr;
  if (GetErrorName(result, &name) != CUDA_SUCCESS ||
      GetErrorString(result, &meaning) != CUDA_SUCCESS) {
    return "CUDA error " + std::to_string(result);
  }
  return std::string(name) + " (" + meaning + ")";
}

}  // namespace se::cuda
