#include "impl/checks/race_detector.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "impl/base/handle.h"
#include "impl/base/log.h"
#include "impl/base/process.h"
#include "impl/checks/access_history.h"
#include "impl/checks/happens_before.h"
#include "impl/checks/race_report.h"
#include "impl/queue/queue.h"
#include "impl/sync/wait.h"

namespace se::impl {
namespace {

using Reports = std::vector<RaceReport>;

// The host function that the calling thread runs, if any. A callback needs no
// such care, as the host has synchronized with its work.
Point RunningHostFunction() {
  const OwnWork& own = CurrentOwnWork();
  return own.holds_stream ? own.point : Point();
}

// The stream must be held, or have work left.
StreamIdentity IdentityOf(Timeline& timeline) {
  return static_cast<Queue&>(*timeline.source()).identity();
}

class RaceDetector {
 public:
  static RaceDetector& Get() { return PerProcess<RaceDetector>(); }

  // An executor is a number from here, so as to tell its streams from others'.
  uint64_t NewExecutor() { return ++last_executor_; }

  Reports Submit(uint64_t executor, const OpView& op,
                 absl::Span<const BufferAccess> accesses, Point enqueued_by) {
    const Update update(*this);
    Moment moment = order_.AtOperation(op.stream, op.point.sequence);
    order_.SetOwner(moment, executor, /*guess=*/false);
    if (enqueued_by.timeline) order_.EnqueuedBy(moment, enqueued_by);
    if (op.awaited.timeline) order_.Await(moment, op.awaited);
    if (accesses.empty()) return {};
    Actor actor;
    actor.kind = op.kind;
    actor.moment = std::move(moment);
    actor.label = std::string(op.label);
    actor.kernel = std::string(op.kernel);
    return Touch(std::move(actor), accesses);
  }

  Reports HostCall(uint64_t executor, const char* call,
                   absl::Span<const BufferAccess> accesses) {
    Actor actor;
    actor.role = Actor::Role::kHostCall;
    actor.label = call;
    const Point inside = RunningHostFunction();
    const StreamIdentity stream =
        inside.timeline ? IdentityOf(*inside.timeline) : StreamIdentity();
    const Update update(*this);
    if (inside.timeline) {
      actor.moment = order_.InsideHostFunction(stream, inside.sequence);
      order_.SetOwner(actor.moment, executor, /*guess=*/true);
    }
    return Touch(std::move(actor), accesses);
  }

  void Allocate(uint64_t executor, const BufferEvent& event, Point tail) {
    const StreamIdentity stream = IdentityOf(*tail.timeline);
    const Update update(*this);
    Actor actor;
    actor.role = Actor::Role::kAllocation;
    actor.moment = order_.AtAllocation(stream, tail.sequence);
    order_.SetOwner(actor.moment, executor, /*guess=*/true);
    HistoryOf(event.buffer)
        .Add(Enrol(std::move(actor)), /*writes=*/true, 0, event.size, order_);
  }

  void Free(SE_Buffer* buffer) {
    const Update update(*this);
    const auto found = buffers_.find(Handle(buffer).slot());
    if (found != buffers_.end() && found->second.handle == buffer) {
      buffers_.erase(found);
    }
  }

  std::vector<Point> UsesOf(SE_Buffer* buffer) {
    const Update update(*this);
    const auto found = buffers_.find(Handle(buffer).slot());
    if (found == buffers_.end() || found->second.handle != buffer) return {};
    return found->second.history.Operations();
  }

  void Settle(Point point) {
    const Update update(*this);
    order_.Settle(point);
  }

  std::vector<Point> EndsOf(uint64_t executor) {
    const Update update(*this);
    return order_.EndsOf(executor);
  }

  void EndTrack(const StreamIdentity& stream) {
    const Update update(*this);
    order_.EndTrack(stream);
  }

 private:
  // Holds the lock. A change that ran out of memory may be half made, which
  // could give false findings; so the past is then forgotten.
  class Update {
   public:
    explicit Update(RaceDetector& detector)
        : detector_(detector), lock_(detector.mutex_) {}
    ~Update() {
      if (std::uncaught_exceptions() == exceptions_) return;
      detector_.order_ = {};
      detector_.buffers_.clear();
      Log(LogLevel::kWarning,
          "the race detector ran out of memory, and forgets earlier accesses");
    }

   private:
    RaceDetector& detector_;
    const std::lock_guard<std::mutex> lock_;
    const int exceptions_ = std::uncaught_exceptions();
  };

  struct WatchedBuffer {
    SE_Buffer* handle = nullptr;
    AccessHistory history;
  };

  std::shared_ptr<const Actor> Enrol(Actor actor) {
    actor.serial = ++last_serial_;
    return std::make_shared<Actor>(std::move(actor));
  }

  AccessHistory& HistoryOf(SE_Buffer* buffer) {
    WatchedBuffer& watched = buffers_[Handle(buffer).slot()];
    if (watched.handle != buffer) watched = {buffer, {}};
    return watched.history;
  }

  Reports Touch(Actor newcomer, absl::Span<const BufferAccess> accesses) {
    const std::shared_ptr<const Actor> actor = Enrol(std::move(newcomer));
    Reports reports;
    for (const BufferAccess& access : accesses) {
      const SE_DeviceMemoryBase& slice = access.buffer.slice();
      if (slice.size == 0) continue;
      const bool writes = access.access != SE_ACCESS_READ;
      for (const Conflict& conflict :
           HistoryOf(slice.opaque)
               .Add(actor, writes, slice.offset, slice.offset + slice.size,
                    order_)) {
        reports.emplace_back(*actor, writes, access.buffer, conflict);
      }
    }
    return reports;
  }

  std::atomic<uint64_t> last_executor_{0};
  std::mutex mutex_;
  HappensBefore order_;
  // By the handle's slot, so that the history of a buffer whose free we do not
  // see (its executor is not checked) goes when the slot is used again.
  std::unordered_map<uint32_t, WatchedBuffer> buffers_;
  uint64_t last_serial_ = 0;
};

// What a thread carries from OnSubmit to AfterSubmit.
struct Unsent {
  Reports* reports;
};

class RaceObserver final : public Observer {
 public:
  explicit RaceObserver(Ref<Reporter> reporter)
      : reporter_(std::move(reporter)) {}

  void OnSubmit(const OpView& op,
                absl::Span<const BufferAccess> accesses) override {
    const Point enqueued_by = RunningHostFunction();
    if (accesses.empty() && !op.awaited.timeline && !enqueued_by.timeline) {
      return;
    }
    Reports reports = detector_.Submit(executor_, op, accesses, enqueued_by);
    if (reports.empty()) return;
    std::unique_ptr<Reports> unsent = TakeUnsent();
    if (!unsent) unsent = std::make_unique<Reports>();
    unsent->insert(unsent->end(), reports.begin(), reports.end());
    PerThread<Unsent>().reports = unsent.release();
  }

  void OnHeldAccesses(const OpView& op,
                      absl::Span<const BufferAccess> accesses) override {
    OnSubmit(op, accesses);
  }

  void AfterSubmit() override {
    if (const std::unique_ptr<Reports> unsent = TakeUnsent()) Send(*unsent);
  }

  void OnHostAccess(const char* call,
                    absl::Span<const BufferAccess> accesses) override {
    Send(detector_.HostCall(executor_, call, accesses));
  }

  void OnAllocate(const BufferEvent& event, Point order) override {
    if (order.timeline && event.size > 0) {
      detector_.Allocate(executor_, event, order);
    }
  }
  void OnFree(const BufferEvent& event) override {
    detector_.Free(event.buffer);
  }
  void OnHostSync(Point point) override { detector_.Settle(point); }
  void ListEnds(std::vector<Point>& ends) override {
    for (const Point end : detector_.EndsOf(executor_)) ends.push_back(end);
  }
  void OnStreamGone(const StreamIdentity& stream) override {
    detector_.EndTrack(stream);
  }

 private:
  static std::unique_ptr<Reports> TakeUnsent() {
    return std::unique_ptr<Reports>(
        std::exchange(PerThread<Unsent>().reports, nullptr));
  }

  void Send(const Reports& reports) {
    for (const RaceReport& report : reports) report.SendTo(*reporter_);
  }

  RaceDetector& detector_ = RaceDetector::Get();
  const uint64_t executor_ = detector_.NewExecutor();
  const Ref<Reporter> reporter_;
};

}  // namespace

absl::Status SynchronizeBuffer(const BufferRef& buffer,
                               const Deadline& deadline,
                               BufferRef::Outcome outcome) {
  RaceDetector& detector = RaceDetector::Get();
  const std::vector<Point> uses = detector.UsesOf(buffer.slice().opaque);
  absl::Status status = buffer.Synchronize(deadline, outcome);
  if (std::ranges::all_of(uses, &Point::Reached)) {
    for (const Point& use : uses) detector.Settle(use);
  }
  return status;
}

Ref<Observer> NewRaceObserver(Ref<Reporter> reporter) {
  return MakeRef<RaceObserver>(std::move(reporter));
}

}  // namespace se::impl
