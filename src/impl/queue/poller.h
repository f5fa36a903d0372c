#ifndef SE_IMPL_QUEUE_POLLER_H_
#define SE_IMPL_QUEUE_POLLER_H_

#include <atomic>
#include <cstdint>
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

  // A queue's place on the poller's list, made ahead so that watching cannot
  // fail. It may outlive the queue.
  class Errand final : public RefCounted {
   public:
    explicit Errand(Timeline& timeline) : timeline_(timeline) {}

   private:
    friend Poller;
    Timeline& timeline_;
    uint64_t until_ = 0;  // 0 unless it is listed; under the poller's mutex
    Errand* next_ = nullptr;
  };

  // Polls until `sequence` is reached. It calls no driver itself.
  void Watch(Errand& errand, uint64_t sequence);

 private:
  void Run();
  // Polls once, and says whether the errand is over, and so off the list.
  bool Visit(Errand& errand, bool& news);

  bool started_ = false;
  std::mutex mutex_;
  Errand* added_ = nullptr;
  bool has_news_ = false;
  bool parked_ = false;
  std::atomic<uint32_t> bell_{0};
};

}  // namespace se::impl

#endif  // SE_IMPL_QUEUE_POLLER_H_
