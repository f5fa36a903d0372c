#ifndef SE_IMPL_QUEUE_WORKER_QUEUE_H_
#define SE_IMPL_QUEUE_WORKER_QUEUE_H_

#include <cstdint>
#include <utility>

#include "impl/queue/queue.h"

namespace se::impl {

// The queue for a blocking driver: a worker of the pool runs each operation.
class WorkerQueue final : public Queue {
 public:
  explicit WorkerQueue(QueueOptions options)
      : Queue(std::move(options), /*polled=*/false) {}

 private:
  void OnActivated() override { pool().Post(*this); }
  void Run(Worker& worker) override;
  void RunAndFinish(Op& op, bool skip, Worker& worker);
  bool AwaitMore(Worker& worker, uint32_t batch);
};

}  // namespace se::impl

#endif  // SE_IMPL_QUEUE_WORKER_QUEUE_H_
