#include "impl/checks/race_detector.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "impl/base/handle.h"
#include "impl/base/log.h"
#include "impl/base/process.h"
#include "impl/base/spin.h"
#include "impl/base/status.h"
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

// An operation that the detector has yet to look at. It belongs to the thread
// that submits it, which is still inside that call.
struct SubmitNote {
  uint64_t executor = 0;
  const StreamIdentity* stream = nullptr;
  uint64_t sequence = 0;
  Point awaited;
  Point enqueued_by;
  Actor actor;
  std::vector<BufferAccess> own;
  absl::Span<const BufferAccess> accesses;  // those above, or the request's
  Reports reports;
  SubmitNote* next = nullptr;
};

// Notes are left under a stream's lock, which gives them their order and
// allows no more than this.
class Inbox {
 public:
  struct Contents {
    SubmitNote* first = nullptr;
    bool has_gap = false;  // a note was lost for lack of memory
  };

  void Post(SubmitNote& note) {
    const std::lock_guard lock(lock_);
    *std::exchange(end_, &note.next) = &note;
  }
  void PostGap() {
    const std::lock_guard lock(lock_);
    contents_.has_gap = true;
  }
  Contents Take() {
    const std::lock_guard lock(lock_);
    end_ = &contents_.first;
    return std::exchange(contents_, {});
  }

 private:
  SpinLock lock_;
  Contents contents_;
  SubmitNote** end_ = &contents_.first;
};

class RaceDetector {
 public:
  using Uses = std::shared_ptr<const AccessHistory::Operations>;

  static RaceDetector& Get() { return PerProcess<RaceDetector>(); }

  // An executor is a number from here, so as to tell its streams from others'.
  uint64_t AddExecutor() {
    ++executors_;
    return ++last_executor_;
  }
  void RemoveExecutor() { --executors_; }
  // Takes no lock.
  bool IsIdle() const { return executors_ == 0 && !has_buffers_; }

  Inbox& inbox() { return inbox_; }
  // Afterwards it has done with every note that was posted before.
  void CatchUp() { const Update update(*this); }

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
      actor.moment = order_->InsideHostFunction(stream, inside.sequence);
      order_->SetOwner(actor.moment, executor, /*guess=*/true);
    }
    return Touch(std::move(actor), accesses);
  }

  void Allocate(uint64_t executor, const BufferEvent& event, Point tail) {
    const StreamIdentity stream = IdentityOf(*tail.timeline);
    const Update update(*this);
    Actor actor;
    actor.role = Actor::Role::kAllocation;
    actor.moment = order_->AtAllocation(stream, tail.sequence);
    order_->SetOwner(actor.moment, executor, /*guess=*/true);
    HistoryOf(event.buffer)
        .Add(Enrol(std::move(actor)), /*writes=*/true, 0, event.size,
             order_->tracks());
  }

  void Free(SE_Buffer* buffer) {
    const Update update(*this);
    if (FindHistory(buffer) != nullptr) buffers_.erase(Handle(buffer).slot());
  }

  Uses UsesOf(SE_Buffer* buffer) {
    const Update update(*this);
    const AccessHistory* history = FindHistory(buffer);
    return history != nullptr ? history->operations() : nullptr;
  }

  // Takes back what UsesOf gave, and settles it if all of it is `awaited`.
  void ReturnUses(SE_Buffer* buffer, Uses& lent, bool awaited) {
    const Update update(*this);
    Uses uses = std::move(lent);
    const auto is_reached = [](const auto& use) {
      return use.second.Reached();
    };
    if (!awaited || !std::ranges::all_of(*uses, is_reached)) return;
    for (const auto& [track, point] : *uses) order_->Settle(point);
    uses = nullptr;
    if (AccessHistory* history = FindHistory(buffer)) {
      history->DropSettledOperations(order_->tracks());
    }
  }

  void Settle(Point point) {
    const Update update(*this);
    order_->Settle(point);
  }

  std::vector<Point> EndsOf(uint64_t executor) {
    const Update update(*this);
    return order_->EndsOf(executor);
  }

  void EndTrack(const StreamIdentity& stream) {
    const Update update(*this);
    order_->EndTrack(stream);
  }

 private:
  // Holds the lock, and first deals with the notes. A change that ran out of
  // memory may be half made, which could give false findings; so the past is
  // then forgotten.
  class Update {
   public:
    explicit Update(RaceDetector& detector)
        : detector_(detector), lock_(detector.mutex_) {
      const Inbox::Contents notes = detector.inbox_.Take();
      if (notes.has_gap || !IfMemoryAllows([&] {
            for (SubmitNote* note = notes.first; note != nullptr;
                 note = note->next) {
              detector.Read(*note);
            }
          })) {
        detector.Forget();
      }
    }
    ~Update() {
      if (std::uncaught_exceptions() != exceptions_) detector_.Forget();
      detector_.has_buffers_.store(!detector_.buffers_.empty(),
                                   std::memory_order_release);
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

  void Forget() {
    buffers_.clear();
    order_.emplace();
    Log(LogLevel::kWarning,
        "the race detector ran out of memory, and forgets earlier accesses");
  }

  void Read(SubmitNote& note) {
    Moment moment = order_->AtOperation(*note.stream, note.sequence);
    order_->SetOwner(moment, note.executor, /*guess=*/false);
    if (note.enqueued_by.timeline) order_->EnqueuedBy(moment, note.enqueued_by);
    if (note.awaited.timeline) order_->Await(moment, note.awaited);
    if (note.accesses.empty()) return;
    note.actor.moment = std::move(moment);
    note.reports = Touch(std::move(note.actor), note.accesses);
  }

  AccessHistory* FindHistory(SE_Buffer* buffer) {
    const auto found = buffers_.find(Handle(buffer).slot());
    return found != buffers_.end() && found->second.handle == buffer
               ? &found->second.history
               : nullptr;
  }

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
                    order_->tracks())) {
        reports.emplace_back(*actor, writes, access.buffer, conflict);
      }
    }
    return reports;
  }

  std::atomic<uint64_t> last_executor_{0};
  std::atomic<size_t> executors_{0};
  std::atomic<bool> has_buffers_{false};
  Inbox inbox_;
  std::mutex mutex_;
  std::optional<HappensBefore> order_{std::in_place};  // never empty
  // By the handle's slot, so that the history of a buffer whose free we do not
  // see (its executor is not checked) goes when the slot is used again.
  std::unordered_map<uint32_t, WatchedBuffer> buffers_;
  uint64_t last_serial_ = 0;
};

// What a thread carries from OnSubmit to AfterSubmit.
using SubmitNotes = std::list<SubmitNote>;
struct Unsent {
  SubmitNotes* notes;
};

class RaceObserver final : public Observer {
 public:
  explicit RaceObserver(Ref<Reporter> reporter)
      : reporter_(std::move(reporter)) {}
  ~RaceObserver() override { detector_.RemoveExecutor(); }

  void OnSubmit(const OpView& op,
                absl::Span<const BufferAccess> accesses) override {
    // The request of a command buffer's stretch is gone by AfterSubmit.
    Note(op, accesses, /*copy=*/op.kind == OpKind::kCommands);
  }

  void OnHeldAccesses(const OpView& op,
                      absl::Span<const BufferAccess> accesses) override {
    Note(op, accesses, /*copy=*/false);
  }

  void AfterSubmit() override {
    const std::unique_ptr<SubmitNotes> notes(
        std::exchange(PerThread<Unsent>().notes, nullptr));
    if (!notes) return;
    detector_.CatchUp();
    for (const SubmitNote& note : *notes) Send(note.reports);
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
  void Note(const OpView& op, absl::Span<const BufferAccess> accesses,
            bool copy) {
    const Point enqueued_by = RunningHostFunction();
    if (accesses.empty() && !op.awaited.timeline && !enqueued_by.timeline) {
      return;
    }
    const bool noted = IfMemoryAllows([&] {
      SubmitNotes*& notes = PerThread<Unsent>().notes;
      if (notes == nullptr) notes = std::make_unique<SubmitNotes>().release();
      SubmitNote& note = notes->emplace_back();
      note.executor = executor_;
      note.stream = &op.stream;
      note.sequence = op.point.sequence;
      note.awaited = op.awaited;
      note.enqueued_by = enqueued_by;
      note.actor.kind = op.kind;
      note.actor.label = std::string(op.label);
      note.actor.kernel = std::string(op.kernel);
      note.accesses = accesses;
      if (copy) {
        for (const auto& [buffer, access] : accesses) {
          note.own.push_back(
              {buffer.Slice(buffer.slice().offset, buffer.size()), access});
        }
        note.accesses = note.own;
      }
      detector_.inbox().Post(note);
    });
    if (!noted) detector_.inbox().PostGap();
  }

  void Send(const Reports& reports) {
    for (const RaceReport& report : reports) report.SendTo(*reporter_);
  }

  RaceDetector& detector_ = RaceDetector::Get();
  const uint64_t executor_ = detector_.AddExecutor();
  const Ref<Reporter> reporter_;
};

}  // namespace

absl::Status SynchronizeBuffer(const BufferRef& buffer,
                               const Deadline& deadline,
                               BufferRef::Outcome outcome) {
  RaceDetector& detector = RaceDetector::Get();
  SE_Buffer* const handle = buffer.slice().opaque;
  RaceDetector::Uses uses =
      detector.IsIdle() ? nullptr : detector.UsesOf(handle);
  absl::Status status = buffer.Synchronize(deadline, outcome);
  if (uses) {
    IfMemoryAllows([&] {
      const uint64_t expired = DetailsOf(status).flags & SE_ERROR_WAIT_EXPIRED;
      detector.ReturnUses(handle, uses, /*awaited=*/expired == 0);
    });
  }
  return status;
}

Ref<Observer> NewRaceObserver(Ref<Reporter> reporter) {
  return MakeRef<RaceObserver>(std::move(reporter));
}

}  // namespace se::impl
