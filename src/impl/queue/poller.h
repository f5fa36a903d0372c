#ifndef SE_IMPL_QUEUE_POLLER_H_
#define SE_IMPL_QUEUE_POLLER_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>

#include "absl/status/statusor.h"
#include "impl/base/ref.h"
#include "impl/base/worker_pool.h"
#include "impl/sync/timeline.h"

namespace se::impl {

// The thread that polls native queues for those who cannot: other streams,
// callbacks, destructors. It sleeps while there is nothing to watch.
class Poller {
 public:
  // There is one for each pool, so that a hung driver holds up no other.
  static absl::StatusOr<Poller*> For(WorkerPool& pool);

  // Polls until `point` is reached. It calls no driver itself.
  void Watch(Point point);

 private:
  using Points = std::map<Timeline*, uint64_t>;

  void Run();

  bool started_ = false;
  std::mutex mutex_;
  Points added_;
  bool parked_ = false;
  std::atomic<uint32_t> bell_{0};
};

}  // namespace se::impl

#endif  // SE_IMPL_QUEUE_POLLER_H_
