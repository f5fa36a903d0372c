// A thread's waits. All go through one function, which spins, sleeps, keeps the
// deadline, refuses a wait that could never end and says what is stuck.
#ifndef SE_IMPL_SYNC_WAIT_H_
#define SE_IMPL_SYNC_WAIT_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "impl/base/clock.h"
#include "impl/base/process.h"
#include "impl/sync/timeline.h"

namespace se::impl {

// None of these runs client code. OK means that the wait is over, whatever the
// outcome of the work. The errors are an expired wait, a wait for the caller's
// own work, a lost device, and work for which no thread can be had.
absl::Status WaitUntilReached(Point point, const Deadline& deadline);
// Until `done` holds, which it does by the time that `point` is reached.
absl::Status WaitUntil(absl::FunctionRef<bool()> done, Point point,
                       const Deadline& deadline);
// For what is no stream's work. `describe` says what is left.
absl::Status WaitUntil(absl::FunctionRef<bool()> done, const Deadline& deadline,
                       absl::FunctionRef<std::string()> describe);

// For the result of such a wait, on its way to the client.
absl::Status TellWhyNot(Point point, absl::Status waited);

// A client's wait: as above, then tells the observer and gives the outcome. The
// caller holds a reference to the timeline.
absl::Status Synchronize(Point point, const Deadline& deadline);

// A client's poll: whether `point` is reached, or the failure of its work.
absl::StatusOr<bool> Query(Point point);

// Whether a wait gave up on work that goes on.
bool HasExpired(const absl::Status& status);

// The oldest unfinished operation on the way to `point` and, in turn, what that
// waits for; empty if there is none.
std::string DescribeUnfinished(Point point);

// For a wait for a stream as a whole. Fails if the calling thread runs a host
// function or a callback of it, even if the wait would end.
absl::Status CheckNotOwnStream(const Timeline& timeline);

// The work of which the calling thread is a part, while it runs client code.
struct OwnWork {
  // A host function's own operation; for a callback, the point that it is for.
  Point point;
  bool holds_stream;
};
inline const OwnWork& CurrentOwnWork() { return UntilFork<OwnWork>(); }

class OwnWorkScope {
 public:
  explicit OwnWorkScope(OwnWork work) : current_(UntilFork<OwnWork>()) {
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
