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
    case OpKind::kCommands:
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
    Op* op = Next(batch);
    if (op == nullptr) {
      batch = 0;
      batch_end_ = 0;
      if (AwaitMore(worker)) continue;
      OweReference(nullptr);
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
    } else if (const auto& wait = op->As<WaitOp>(); !skip && !wait.IsOver()) {
      if (TryHoldFor(wait)) return;
      continue;
    }
    spent += CostOf(*op);
    ++batch;
    worker.CountOperation();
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
  if (op.kind() == OpKind::kWait) {
    OweReference(op.As<WaitOp>().record.held.TakeTimeline());
  }
  Finish(op, sequence, !skip, start_ns, wants_times() ? NowNs() : 0);
  cursor().Advance();
  const Worker::HandOffScope hand_off(worker);
  timeline().Advance(sequence);
}

// In a long run of operations, stops where the log ended when the run began,
// and so stays off the lines that the submitter is writing.
Op* WorkerQueue::Next(uint32_t batch) {
  constexpr uint32_t kLongBatch = 4;
  constexpr uint64_t kReadAheadOps = 16;
  constexpr size_t kReadAheadBytes = 512;
  const uint64_t sequence = cursor().sequence();
  if (batch_end_ == 0) {
    if (batch == kLongBatch) batch_end_ = timeline().submitted();
  } else if (sequence > batch_end_) {
    return nullptr;
  } else if (batch_end_ - sequence > kReadAheadOps) {
    cursor().Prefetch(kReadAheadBytes);
    cursor().Prefetch(kReadAheadBytes - kCacheLine);
  }
  return cursor().Peek();
}

bool WorkerQueue::AwaitMore(Worker& worker) {
  return worker.Linger(
      [this] { return cursor().Peek() != nullptr; },
      [this] { return timeline().awaited() + 1 >= cursor().sequence(); });
}

void WorkerQueue::OweReference(Ref<Timeline> timeline) {
  if (owed_ != nullptr && owed_ != timeline.get()) {
    owed_->DropRef(std::exchange(owed_count_, 0));
  }
  owed_ = timeline.Detach();
  if (owed_ != nullptr) ++owed_count_;
}

}  // namespace se::impl
