// A thread's wait for a point.
#ifndef SE_IMPL_SYNC_WAIT_H_
#define SE_IMPL_SYNC_WAIT_H_

#include <string>

#include "absl/status/statusor.h"
#include "impl/base/clock.h"
#include "impl/base/process.h"
#include "impl/sync/timeline.h"

namespace se::impl {

// Spins, then parks, until `point` is reached; runs no client code meanwhile.
// OK means reached, whatever the outcome of the work. The errors are an expired
// wait, a wait for the caller's own work, and a lost device.
absl::Status WaitUntilReached(Point point, const Deadline& deadline);

// A client's wait: as above, then tells the observer and gives the outcome. The
// caller holds a reference to the timeline.
absl::Status Synchronize(Point point, const Deadline& deadline);

// A client's poll: whether `point` is reached, or the failure of its work.
absl::StatusOr<bool> Query(Point point);

// The oldest unfinished operation on the way to `point` and, in turn, what that
// waits for; empty if there is none.
std::string DescribeUnfinished(Point point);

// DEADLINE_EXCEEDED, marked as an expired wait, that names the above.
absl::Status WaitExpired(Point point, const Deadline& deadline);

// The work of which the calling thread is a part, while it runs client code.
struct OwnWork {
  // A host function's own operation; for a callback, the one after its point.
  Point point;
  bool holds_stream;
};
inline const OwnWork& CurrentOwnWork() { return PerThread<OwnWork>(); }

// Fails if the calling thread runs a host function or callback of `timeline`.
// A callback for work up to `origin` belongs to an earlier loan of the stream.
absl::Status CheckNotOwnTimeline(const Timeline& timeline, uint64_t origin = 0);

class OwnWorkScope {
 public:
  explicit OwnWorkScope(OwnWork work) : current_(PerThread<OwnWork>()) {
    current_ = work;
  }
  OwnWorkScope(const OwnWorkScope&) = delete;
  OwnWorkScope& operator=(const OwnWorkScope&) = delete;
  ~OwnWorkScope() { current_ = {}; }

  void MoveTo(uint64_t sequence) const { current_.point.sequence = sequence; }

 private:
  OwnWork& current_;
};

}  // namespace se::impl

#endif  // SE_IMPL_SYNC_WAIT_H_
