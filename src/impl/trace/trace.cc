#include "impl/trace/trace.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "impl/base/clock.h"
#include "impl/base/log.h"
#include "impl/base/process.h"
#include "impl/base/spin.h"
#include "impl/base/status.h"
#include "impl/base/text.h"
#include "impl/trace/event_text.h"
#include "impl/trace/trace_file.h"
#include "impl/trace/trace_writer.h"

namespace se::impl {
namespace {

// A wait for an operation that finished further back than this has no arrow.
constexpr size_t kRecentOperations = 1024;

class Tracer;

// The files that the process has open.
struct Traces {
  struct Entry {
    Tracer* tracer;
    std::shared_ptr<TraceWriter> writer;
  };

  std::mutex mutex;
  std::map<TraceFile::Id, Entry> open;
  bool finishes_at_exit = false;
  // For arrows and spans; one file may see several tracers in turn.
  std::atomic<uint64_t> last_id{0};
};

// Turns what it observes into events.
class Tracer final : public Observer {
 public:
  Tracer(TraceFile::Id file, std::shared_ptr<TraceWriter> writer)
      : file_(file), writer_(std::move(writer)) {}

  ~Tracer() override {
    const std::lock_guard lock(traces_.mutex);
    const auto entry = traces_.open.find(file_);
    // Otherwise a successor has taken the writer over.
    if (entry != traces_.open.end() && entry->second.tracer == this) {
      traces_.open.erase(entry);
      writer_->Close();
    }
  }

  bool WantsTimes() const override { return true; }
  bool WantsCommands() const override { return true; }

  void OnSubmit(const OpView& op,
                absl::Span<const BufferAccess> /*accesses*/) override {
    if (op.point.sequence == op.stream.origin.sequence + 1) {
      AddTrack(op.stream);
    }
    if (op.awaited.timeline != nullptr) AddArrow(op);
  }

  void OnFinish(const OpView& op, const OpOutcome& outcome) override {
    EventText text;
    {
      const std::lock_guard lock(lock_);
      Track& track = TrackOf(op.point.timeline);
      // A record is no work to show; its arrows start from what it follows.
      if (op.kind != OpKind::kMarker || !op.label.empty() ||
          track.last.stream != op.stream.id) {
        track.last = Place(op, outcome, track);
        AppendSlice(text, op, outcome, track.last);
      }
      track.last.sequence = op.point.sequence;
      track.recent.push_back(track.last);
      if (track.recent.size() > kRecentOperations) track.recent.pop_front();
      AppendArrowEnds(text, track, outcome.ran);
    }
    writer_->Add(text.Finish());
  }

  // It lies inside the slice that OnFinish will draw.
  void OnCommand(const OpView& command, const OpOutcome& outcome) override {
    EventText text;
    AppendSlice(text, command, outcome,
                {command.point.sequence, command.stream.id, outcome.start_ns,
                 outcome.end_ns});
    writer_->Add(text.Finish());
  }

  void OnAllocate(const BufferEvent& event, Point /*order*/) override {
    AddCounter(event);
  }
  void OnFree(const BufferEvent& event) override { AddCounter(event); }

  void OnExecution(const ExecutionSpan& span) override {
    if (std::count(span.told.begin(), span.told.end(), this) != 0) return;
    span.told.push_back(this);
    const SE_Profile& profile = span.profile;
    const std::string name = span.label.empty()
                                 ? absl::StrCat("execution ", span.id)
                                 : std::string(span.label);
    const std::string common =
        absl::StrCat(R"(,"cat":"execution","id":)", ++traces_.last_id,
                     R"(,"name":)", JsonString(name), R"(,"ts":)");
    EventText text;
    text.Append(opening_, R"("b")", common, Nanoseconds{profile.queued_ns},
                R"(,"args":{"id":)", span.id, R"(,"operations":)",
                profile.operations, R"(,"compute_ns":)", profile.compute_ns,
                R"(,"transfer_ns":)", profile.transfer_ns, R"(,"bytes_moved":)",
                profile.bytes_moved, R"(,"peak_temporary_bytes":)",
                profile.peak_temporary_bytes, "}}");
    text.Append(opening_, R"("e")", common, Nanoseconds{profile.end_ns}, "}");
    writer_->Add(text.Finish());
  }

  absl::Status Flush() override { return writer_->Flush(); }

 private:
  // Where an operation is drawn.
  struct Slice {
    uint64_t sequence;
    uint64_t stream;
    uint64_t start_ns;
    uint64_t end_ns;
  };
  // By the sequence of an operation that has yet to finish, the arrow's id.
  using Arrows = std::multimap<uint64_t, uint64_t>;

  // It belongs to a timeline, not a stream: events outlive their streams, and
  // timelines are reused, so that there are never many.
  struct Track {
    // Null unless the operation is among the recent ones.
    const Slice* Find(uint64_t sequence) const {
      const auto found = std::partition_point(
          recent.begin(), recent.end(),
          [&](const Slice& slice) { return slice.sequence < sequence; });
      return found != recent.end() && found->sequence == sequence ? &*found
                                                                  : nullptr;
    }

    Slice last{};
    std::deque<Slice> recent;
    Arrows leaving;
    Arrows arriving;
  };

  // One stream mostly finishes many operations in a row.
  Track& TrackOf(const Timeline* timeline) {
    if (latest_ == nullptr || latest_->first != timeline) {
      latest_ = &*tracks_.try_emplace(timeline).first;
    }
    return latest_->second;
  }

  void AddTrack(const StreamIdentity& stream) {
    {
      const std::lock_guard lock(lock_);
      tracks_[stream.origin.timeline].last = {};
    }
    EventText text;
    text.Append(opening_, R"("M","name":"thread_name","tid":)", stream.id,
                R"(,"args":{"name":)",
                UserText{absl::StrCat(stream.name, " (", stream.device, ")")},
                "}}");
    writer_->Add(text.Finish());
  }

  void AddArrow(const OpView& wait) {
    const uint64_t awaited = wait.awaited.sequence;
    const uint64_t id = ++traces_.last_id;
    EventText text;
    {
      const std::lock_guard lock(lock_);
      const auto found = tracks_.find(wait.awaited.timeline);
      if (found == tracks_.end()) return;
      Track& source = found->second;
      if (const Slice* slice = source.Find(awaited)) {
        AppendArrowEnd(text, R"("s")", id, slice->stream, slice->start_ns);
      } else if (!wait.awaited.Reached()) {
        // Arrows are left over if the timeline now serves an untraced stream.
        source.leaving.erase(
            source.leaving.begin(),
            source.leaving.upper_bound(wait.awaited.timeline->completed()));
        source.leaving.emplace(awaited, id);
      } else {
        return;
      }
      tracks_[wait.point.timeline].arriving.emplace(wait.point.sequence, id);
    }
    writer_->Add(text.Finish());
  }

  Slice Place(const OpView& op, const OpOutcome& outcome,
              const Track& track) const {
    // Viewers drop slices that overlap, and hang no arrow on an empty one.
    uint64_t start = std::max(outcome.start_ns, track.last.end_ns);
    // A wait is drawn where it ends: Perfetto points an arrow at whichever of
    // its two slices starts later.
    if (op.awaited.timeline != nullptr && outcome.ran) {
      const auto source = tracks_.find(op.awaited.timeline);
      const Slice* awaited = source != tracks_.end()
                                 ? source->second.Find(op.awaited.sequence)
                                 : nullptr;
      if (awaited != nullptr) start = std::max(start, awaited->end_ns);
    }
    return {op.point.sequence, op.stream.id, start,
            std::max(outcome.end_ns, start + 1)};
  }

  void AppendSlice(EventText& text, const OpView& op, const OpOutcome& outcome,
                   const Slice& slice) const {
    text.Append(opening_, R"("X","tid":)", op.stream.id, R"(,"ts":)",
                Nanoseconds{slice.start_ns}, R"(,"dur":)",
                Nanoseconds{slice.end_ns - slice.start_ns}, R"(,"name":)");
    // Each byte costs time, so nothing is written that the name already says.
    const absl::string_view name = op.label.empty() ? op.kernel : op.label;
    if (name.empty()) {
      text.Append("\"", OpKindName(op.kind), "\"");
    } else {
      text.Append(UserText{name}, R"(,"cat":")", OpKindName(op.kind), "\"");
    }
    bool has_args = false;
    const auto add = [&](const char* key, const auto& value) {
      text.Append(std::exchange(has_args, true) ? "," : R"(,"args":{)", key,
                  value);
    };
    if (op.kind == OpKind::kCopy || op.kind == OpKind::kFill) {
      add(R"("bytes":)", op.bytes);
    }
    if (op.kind == OpKind::kCommands)
      add(R"("commands":)", uint64_t{op.commands});
    if (!op.kernel.empty()) add(R"("kernel":)", UserText{op.kernel});
    if (!outcome.ran || !outcome.ok) {
      add(R"("outcome":)", UserText{outcome.ran ? "failed" : "skipped"});
    }
    text.Append(has_args ? "}}" : "}");
  }

  // For the track's last slice. An arrow goes from the first instant of one
  // slice to the last of the other, so that it always points forwards.
  void AppendArrowEnds(EventText& text, Track& track, bool ran) const {
    const Slice& slice = track.last;
    const auto append_due = [&](Arrows& arrows, const char* phase, bool wanted,
                                uint64_t time_ns) {
      for (auto arrow = arrows.begin();
           arrow != arrows.end() && arrow->first <= slice.sequence;
           arrow = arrows.erase(arrow)) {
        if (wanted && arrow->first == slice.sequence) {
          AppendArrowEnd(text, phase, arrow->second, slice.stream, time_ns);
        }
      }
    };
    append_due(track.leaving, R"("s")", true, slice.start_ns);
    append_due(track.arriving, R"("f","bp":"e")", ran, slice.end_ns - 1);
  }

  void AppendArrowEnd(EventText& text, const char* phase, uint64_t id,
                      uint64_t stream, uint64_t time_ns) const {
    text.Append(opening_, phase, R"(,"cat":"wait","name":"wait","id":)", id,
                R"(,"tid":)", stream, R"(,"ts":)", Nanoseconds{time_ns}, "}");
  }

  void AddCounter(const BufferEvent& event) {
    if (event.allocator_id == 0) return;  // imported memory
    EventText text;
    text.Append(
        opening_, R"("C","name":)",
        UserText{absl::StrCat(event.allocator_name, " #", event.allocator_id)},
        R"(,"ts":)", Nanoseconds{NowNs()}, R"(,"args":{"bytes in use":)",
        event.bytes_in_use, "}}");
    writer_->Add(text.Finish());
  }

  Traces& traces_ = PerProcess<Traces>();
  const TraceFile::Id file_;
  const std::shared_ptr<TraceWriter> writer_;
  // Of every event, up to its phase.
  const std::string opening_ =
      absl::StrCat(TraceFile::kSeparator, R"({"pid":)", getpid(), R"(,"ph":)");

  alignas(kCacheLine) SpinLock lock_;
  std::unordered_map<const Timeline*, Track> tracks_;
  decltype(tracks_)::value_type* latest_ = nullptr;
};

// A forked child inherits this handler, but not its parent's Traces.
void FinishTraces() {
  auto& traces = PerProcess<Traces>();
  const std::lock_guard lock(traces.mutex);
  for (const auto& [id, entry] : traces.open) entry.writer->Finish();
}

// Null if the file is another process's.
absl::StatusOr<Ref<Observer>> TryOpen(const std::string& path,
                                      bool says_where) {
  auto& traces = PerProcess<Traces>();
  Ref<Tracer> tracer;  // outlives the lock, which its destructor takes
  const std::lock_guard lock(traces.mutex);
  SE_ASSIGN_OR_RETURN(std::unique_ptr<TraceFile> file, TraceFile::Open(path));
  const TraceFile::Id id = file->id();
  std::shared_ptr<TraceWriter> writer;
  bool is_new = false;
  if (const auto entry = traces.open.find(id); entry != traces.open.end()) {
    tracer = Ref<Tracer>::TryShare(entry->second.tracer);
    if (tracer) return Ref<Observer>(tracer);
    writer = entry->second.writer;
  } else {
    SE_ASSIGN_OR_RETURN(const bool claimed, file->Claim());
    if (!claimed) return Ref<Observer>();
    if (says_where && !file->is_continued()) {
      std::error_code ignored;
      Announce(absl::StrCat(
          "the timeline goes to ",
          Printable(std::filesystem::absolute(path, ignored).native())));
    }
    writer = std::make_shared<TraceWriter>(std::move(file));
    is_new = true;
  }
  if (!traces.finishes_at_exit) {
    traces.finishes_at_exit = std::atexit(FinishTraces) == 0;
  }
  tracer = MakeRef<Tracer>(id, writer);
  traces.open[id] = {tracer.get(), writer};
  // Last, so that the tracer's end stops the thread whatever else fails.
  if (is_new) SE_RETURN_IF_ERROR(writer->Start());
  return Ref<Observer>(tracer);
}

}  // namespace

absl::StatusOr<Ref<Observer>> OpenTrace(const std::string& path,
                                        bool says_where) {
  const std::string own_path = absl::StrCat(path, ".", getpid());
  // The last is for further copies of the library in one process.
  for (const std::string& candidate :
       {path, own_path, absl::StrCat(own_path, ".", RuntimeTag())}) {
    SE_ASSIGN_OR_RETURN(Ref<Observer> observer, TryOpen(candidate, says_where));
    if (observer) return observer;
  }
  return absl::FailedPreconditionError(
      absl::StrCat("other processes are writing the trace files ", Quote(path),
                   " and ", Quote(own_path), "; name another"));
}

}  // namespace se::impl
