#include "impl/queue/worker_queue.h"

#include "impl/sync/wait.h"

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

SE_FLATTEN void WorkerQueue::Run(Worker& worker) {
  batch_ = 0;
  for (uint64_t spent = 0;;) {
    Op* op = Next();
    if (op == nullptr) {
      batch_ = 0;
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
    if (op->kind() == OpKind::kHostFunction && !skip && observer() == nullptr) {
      spent += RunHostFunctions(*op, worker);
    } else {
      spent += CostOf(*op);
      if (!RunAndFinish(*op, skip, worker)) return pool().Post(*this);
    }
  }
}

bool WorkerQueue::RunAndFinish(Op& op, bool skip, Worker& worker) {
  const bool has_begun = is_paused();
  if (!has_begun) start_ns_ = wants_times() ? NowNs() : 0;
  if (ABSL_PREDICT_FALSE(skip)) {
    timeline().MarkFailedAt(cursor().sequence());
  } else if (op.kind() == OpKind::kWait) {
    Inherit(op, cursor().sequence());
  } else if (!RunHere(op, worker)) {
    return false;
  }
  if (op.kind() == OpKind::kWait) {
    OweReference(op.As<WaitOp>().record.held.TakeTimeline());
  }
  FinishAndAdvance(op, !skip || has_begun, start_ns_, worker);
  return true;
}

// Entering client code costs more than an empty function does, so those that
// follow one another share one entry. Gives how many ran, a turn's worth at
// most.
uint32_t WorkerQueue::RunHostFunctions(Op& first, Worker& worker) {
  uint32_t count = 0;
  const auto run = [&] {
    const OwnWorkScope own({{&timeline(), 0}, /*holds_stream=*/true});
    ErrorBuffer<> error;
    for (Op* op = &first;; error.Clear()) {
      const auto& call = op->As<HostFunctionOp>();
      own.MoveTo(cursor().sequence());
      {
        const auto may_stall = worker.MayStall();
        SE_RETURN_IF_ERROR(
            error.ToStatus(call.function(call.user_data, error.get())));
      }
      FinishAndAdvance(*op, true, 0, worker);
      if (++count == kTurn || worker.has_successor()) return absl::OkStatus();
      op = Next();
      if (op == nullptr || op->kind() != OpKind::kHostFunction || HasFailed() ||
          observer() != nullptr || client().has_quiesced()) {
        return absl::OkStatus();
      }
    }
  };
  try {
    const absl::Status status = client().Run(run);
    if (ABSL_PREDICT_TRUE(status.ok())) return count;
    FailAt(*cursor().Peek(), cursor().sequence(), status);
  } catch (...) {
    Abandon();
    throw;
  }
  FinishAndAdvance(*cursor().Peek(), true, 0, worker);
  return count + 1;
}

void WorkerQueue::FinishAndAdvance(Op& op, bool ran, uint64_t start_ns,
                                   Worker& worker) {
  const uint64_t sequence = cursor().sequence();
  Finish(op, sequence, ran, start_ns, wants_times() ? NowNs() : 0);
  cursor().Advance();
  ++batch_;
  worker.CountOperation();
  const Worker::HandOffScope hand_off(worker);
  timeline().Advance(sequence);
}

// In a long run of operations, stops where the log ended when the run began,
// and so stays off the lines that the submitter is writing.
Op* WorkerQueue::Next() {
  constexpr uint32_t kLongBatch = 4;
  constexpr uint64_t kReadAheadOps = 16;
  constexpr size_t kReadAheadBytes = 512;
  const uint64_t sequence = cursor().sequence();
  if (batch_end_ == 0) {
    if (batch_ == kLongBatch) batch_end_ = timeline().submitted();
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
  // A failure may be printed when the last reference goes, which should be
  // soon.
  if (timeline && ABSL_PREDICT_FALSE(timeline->failed())) timeline = nullptr;
  if (owed_ != nullptr && owed_ != timeline.get()) {
    owed_->DropRef(std::exchange(owed_count_, 0));
  }
  owed_ = timeline.Detach();
  if (owed_ != nullptr) ++owed_count_;
}

}  // namespace se::impl
