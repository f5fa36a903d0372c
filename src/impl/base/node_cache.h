#ifndef SE_IMPL_BASE_NODE_CACHE_H_
#define SE_IMPL_BASE_NODE_CACHE_H_

#include <array>
#include <cstddef>
#include <memory_resource>
#include <new>
#include <utility>

namespace se::impl {

// Keeps the nodes that containers give back, so that their steady state does
// without the heap. libstdc++'s pool resource would do, but it crashes at the
// next use after running out of memory. Not thread-safe.
class NodeCache final : public std::pmr::memory_resource {
 public:
  ~NodeCache() override {
    for (Spare* spare : spares_) {
      while (spare != nullptr)
        ::operator delete(std::exchange(spare, spare->next));
    }
  }

 private:
  struct Spare {
    Spare* next;
  };
  static constexpr size_t kStep = sizeof(Spare);

  static size_t ClassOf(size_t size) { return (size - 1) / kStep; }

  void* do_allocate(size_t size, size_t /*alignment*/) override {
    const size_t index = ClassOf(size);
    if (index >= spares_.size() || spares_[index] == nullptr) {
      return ::operator new((index + 1) * kStep);
    }
    return std::exchange(spares_[index], spares_[index]->next);
  }
  void do_deallocate(void* node, size_t size, size_t /*alignment*/) override {
    const size_t index = ClassOf(size);
    if (index >= spares_.size()) return ::operator delete(node);
    spares_[index] = new (node) Spare{spares_[index]};
  }
  bool do_is_equal(const memory_resource& other) const noexcept override {
    return this == &other;
  }

  std::array<Spare*, 16> spares_{};
};

}  // namespace se::impl

#endif  // SE_IMPL_BASE_NODE_CACHE_H_
