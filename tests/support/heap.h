#ifndef SE_TESTS_SUPPORT_HEAP_H_
#define SE_TESTS_SUPPORT_HEAP_H_

#include <malloc.h>

#include <cstddef>
#include <cstdint>

// The sanitizers replace malloc, and offer this in place of its statistics.
extern "C" [[gnu::weak]] size_t __sanitizer_get_current_allocated_bytes();

namespace se::test {

// In bytes, by all threads.
inline int64_t HeapInUse() {
  if (__sanitizer_get_current_allocated_bytes != nullptr) {
    return static_cast<int64_t>(__sanitizer_get_current_allocated_bytes());
  }
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

}  // namespace se::test

#endif  // SE_TESTS_SUPPORT_HEAP_H_
