// A base for what Ref holds, where one lock guards every reference. There,
// RefCounted's atomics would be much of the cost of an access.
#ifndef SE_IMPL_ORDER_COUNTED_H_
#define SE_IMPL_ORDER_COUNTED_H_

#include <cstddef>

namespace se::impl {

class Counted {
 public:
  Counted() = default;
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  virtual ~Counted() = default;

  void AddRef() const { ++count_; }
  void DropRef() const {
    if (--count_ == 0) delete this;
  }

 private:
  mutable size_t count_ = 1;
};

}  // namespace se::impl

#endif  // SE_IMPL_ORDER_COUNTED_H_
