#ifndef SE_IMPL_SYNC_WHEN_ALL_H_
#define SE_IMPL_SYNC_WHEN_ALL_H_

#include <cstddef>

#include "impl/sync/timeline.h"

namespace se::impl {

// Waits for several points, one after another, without holding a thread.
class WhenAll : private Waiter {
 public:
  // OnAllReached may run before this returns, or on any thread. Until it has,
  // do not call this again.
  void Begin() {
    next_ = 0;
    OnReached();
  }

 protected:
  ~WhenAll() = default;

  virtual size_t PointCount() const = 0;
  virtual Point PointAt(size_t index) const = 0;
  // As Waiter::OnReached.
  virtual void OnAllReached() = 0;

 private:
  void OnReached() final {
    while (next_ < PointCount()) {
      const Point point = PointAt(next_++);
      if (!point.Reached() &&
          point.timeline->AddWaiter(point.sequence, *this)) {
        return;
      }
    }
    OnAllReached();
  }

  size_t next_ = 0;
};

}  // namespace se::impl

#endif  // SE_IMPL_SYNC_WHEN_ALL_H_
