#ifndef SE_IMPL_BASE_NO_MEMORY_H_
#define SE_IMPL_BASE_NO_MEMORY_H_

namespace se::impl {

// `words`, which must be static, and then the limit that memory has run into,
// if there is one. It lasts as long as the process, and takes nothing from the
// heap.
const char* WithMemoryLimit(const char* words);

}  // namespace se::impl

#endif  // SE_IMPL_BASE_NO_MEMORY_H_
