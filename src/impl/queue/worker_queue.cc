#include "impl/queue/worker_queue.h"

namespace se::impl {
namespace {

// While other tasks wait, a queue keeps its worker for this many small
// operations, or for one that may be long.
constexpr uint32_t kTurn = 16;

uint32_t CostOf(Op& op) {
  constexpr uint64_t kSmallBytes = 64 << 10;
  switch (op.kind()) {
    case OpKind::kLaunch:
      return kTurn;
    case OpKind::kCopy:
      return op.As<CopyOp>().size > kSmallBytes ? kTurn : 1;
    case OpKind::kFill:
      return op.As<FillOp>().size > kSmallBytes ? kTurn : 1;
    default:
      return 1;
  }
}

}  // namespace

void WorkerQueue::Run(Worker& worker) {
  uint32_t batch = 0;  // operations since the log was last empty
  for (uint64_t spent = 0;;) {
    Op* op = cursor().Peek();
    if (op == nullptr) {
      if (AwaitMore(worker, std::exchange(batch, 0))) continue;
      if (TryDeactivate()) return;
      worker.StopSpinning();
      continue;
    }
    if (spent >= kTurn && pool().HasWaitingTasks()) {
      pool().Post(*this);
      return;
    }
    const bool skip = HasFailed();
    if (op->kind() != OpKind::kWait) {
      worker.ShareSuccessor();
    } else if (const Point point = op->As<WaitOp>().point;
               !skip && !point.Reached()) {
      if (TryHoldFor(point)) return;
      continue;
    }
    spent += CostOf(*op);
    ++batch;
    RunAndFinish(*op, skip, worker);
  }
}

void WorkerQueue::RunAndFinish(Op& op, bool skip, Worker& worker) {
  const uint64_t sequence = cursor().sequence();
  const uint64_t start_ns = wants_times() ? NowNs() : 0;
  if (ABSL_PREDICT_FALSE(skip)) {
    timeline().MarkFailedAt(sequence);
  } else {
    RunHere(op, worker);
  }
  Finish(op, sequence, !skip, start_ns, wants_times() ? NowNs() : 0);
  cursor().Advance();
  const Worker::HandOffScope hand_off(worker);
  timeline().Advance(sequence);
}

bool WorkerQueue::AwaitMore(Worker& worker, uint32_t batch) {
  // A worker that follows close behind a busy submitter takes each line of the
  // log from it while it is still writing there. So after a batch it first lets
  // the submitter get ahead, unless a thread has begun to wait.
  constexpr uint32_t kHeadStartPolls = 48;
  uint32_t head_start = batch > 1 ? kHeadStartPolls : 0;
  const uint64_t next = cursor().sequence();
  return worker.Linger([&] {
    if (head_start > 0 && timeline().awaited() + 1 < next) {
      --head_start;
      return false;
    }
    return cursor().Peek() != nullptr;
  });
}

}  // namespace se::impl
