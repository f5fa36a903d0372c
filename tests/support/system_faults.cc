#include "system_faults.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <new>

namespace se::test {
namespace {

struct CodeRange {
  bool Has(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) - begin < size;
  }
  std::atomic<uintptr_t> begin{0};
  std::atomic<uintptr_t> size{0};
};

constinit CodeRange runtime_code;
constinit CodeRange own_code;
constinit FaultCounter heap_faults;
constinit FaultCounter thread_faults;

int NoteCode(dl_phdr_info* object, size_t /*size*/, void* /*data*/) {
  const bool is_own = *object->dlpi_name == '\0' && own_code.size == 0;
  if (!is_own && std::strstr(object->dlpi_name, "libse_runtime") == nullptr) {
    return 0;
  }
  CodeRange& range = is_own ? own_code : runtime_code;
  for (int i = 0; i < object->dlpi_phnum; ++i) {
    const auto& segment = object->dlpi_phdr[i];
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0) {
      range.begin = object->dlpi_addr + segment.p_vaddr;
      range.size = segment.p_memsz;
    }
  }
  return 0;
}

void FindCode() {
  static std::once_flag once;
  std::call_once(once, [] { dl_iterate_phdr(NoteCode, nullptr); });
}

}  // namespace

bool CanFailTheHeap() { return SE_REPLACES_NEW; }

FaultCounter& HeapFaults() {
  FindCode();
  return heap_faults;
}

FaultCounter& ThreadFaults() {
  FindCode();
  return thread_faults;
}

}  // namespace se::test

#define SE_RUNTIME_CALL_FAILS(faults)                         \
  (se::test::runtime_code.Has(__builtin_return_address(0)) && \
   se::test::faults.Fires())

extern "C" {

// A sanitizer must still see each thread.
__attribute__((weak)) decltype(pthread_create) __interceptor_pthread_create;

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                   void* (*body)(void*), void* argument) noexcept {
  if (SE_RUNTIME_CALL_FAILS(thread_faults)) return EAGAIN;
  auto* create = __interceptor_pthread_create != nullptr
                     ? __interceptor_pthread_create
                     : reinterpret_cast<decltype(&pthread_create)>(
                           dlsym(RTLD_NEXT, "pthread_create"));
  return create(thread, attributes, body, argument);
}

// A self-contained library has an operator new of its own, which ends here.
#if SE_REPLACES_MALLOC
void* __libc_malloc(size_t size);
void* __libc_memalign(size_t alignment, size_t size);

void* malloc(size_t size) noexcept {
  return SE_RUNTIME_CALL_FAILS(heap_faults) ? nullptr : __libc_malloc(size);
}
void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return SE_RUNTIME_CALL_FAILS(heap_faults) ? nullptr
                                            : __libc_memalign(alignment, size);
}
int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  if (SE_RUNTIME_CALL_FAILS(heap_faults)) return ENOMEM;
  *block = __libc_memalign(alignment, size);
  return *block == nullptr ? ENOMEM : 0;
}
#endif

}  // extern "C"

// Any other library calls these, also through Abseil's and the C++ library.
#if SE_REPLACES_NEW
namespace {

void* NewBlock(size_t size, size_t alignment, const void* caller) {
  const bool fails = se::test::own_code.size != 0 &&
                     !se::test::own_code.Has(caller) &&
                     se::test::heap_faults.Fires();
  void* block = nullptr;
  if (fails || posix_memalign(&block, alignment < 16 ? 16 : alignment, size)) {
    throw std::bad_alloc();
  }
  return block;
}

}  // namespace

void* operator new(size_t size) {
  return NewBlock(size, 1, __builtin_return_address(0));
}
void* operator new[](size_t size) {
  return NewBlock(size, 1, __builtin_return_address(0));
}
void* operator new(size_t size, std::align_val_t alignment) {
  return NewBlock(size, static_cast<size_t>(alignment),
                  __builtin_return_address(0));
}
void* operator new[](size_t size, std::align_val_t alignment) {
  return NewBlock(size, static_cast<size_t>(alignment),
                  __builtin_return_address(0));
}
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(size);
}
void* operator new[](size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(size);
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete[](void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t) noexcept { std::free(block); }
void operator delete[](void* block, size_t) noexcept { std::free(block); }
void operator delete(void* block, std::align_val_t) noexcept {
  std::free(block);
}
void operator delete[](void* block, std::align_val_t) noexcept {
  std::free(block);
}
void operator delete(void* block, size_t, std::align_val_t) noexcept {
  std::free(block);
}
void operator delete[](void* block, size_t, std::align_val_t) noexcept {
  std::free(block);
}
#endif
