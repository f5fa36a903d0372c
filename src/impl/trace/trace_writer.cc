#include "impl/trace/trace_writer.h"

#include "absl/strings/str_cat.h"
#include "impl/base/clock.h"
#include "impl/base/log.h"
#include "impl/base/status.h"
#include "impl/base/thread.h"

namespace se::impl {
namespace {

// About this much of the timeline is lost when the process is killed.
constexpr uint64_t kFlushInterval = 100 * kMillisecond;
constexpr size_t kBatchBytes = 256 << 10;
constexpr size_t kMaxUnwrittenBytes = 2 << 20;

}  // namespace

absl::Status TraceWriter::Start() {
  return StartThread("se-trace", [self = shared_from_this()] { self->Run(); });
}

void TraceWriter::Add(absl::string_view events) {
  size_t size = 0;
  {
    const std::lock_guard lock(lock_);
    size = unwritten_.append(events.data(), events.size()).size();
  }
  if (size >= kMaxUnwrittenBytes) {
    const std::lock_guard lock(file_mutex_);
    WriteOut();
  } else if (size >= kBatchBytes && size - events.size() < kBatchBytes) {
    Ring();
  }
}

absl::Status TraceWriter::Flush() {
  const std::lock_guard lock(file_mutex_);
  WriteOut();
  if (status_.ok()) return status_;
  return absl::DataLossError(
      absl::StrCat(status_.message(), "; the timeline ends early"));
}

void TraceWriter::Finish() {
  const std::lock_guard lock(file_mutex_);
  WriteOut();
  if (file_ && status_.ok()) status_ = CatchAll([&] { return file_->Trim(); });
}

void TraceWriter::Close() {
  Finish();
  {
    const std::lock_guard lock(file_mutex_);
    file_.reset();
  }
  Ring();
}

void TraceWriter::Run() {
  for (;;) {
    const uint32_t rings = bell_.load();
    {
      const std::lock_guard lock(file_mutex_);
      if (!file_) return;
      WriteOut();
    }
    Park(bell_, rings, kFlushInterval);
  }
}

void TraceWriter::WriteOut() {
  batch_.clear();
  {
    const std::lock_guard lock(lock_);
    batch_.swap(unwritten_);
  }
  if (!file_ || !status_.ok() || batch_.empty()) return;
  status_ = CatchAll([&] { return file_->Append(batch_); });
  if (!status_.ok()) Log(LogLevel::kError, status_.message());
}

void TraceWriter::Ring() {
  ++bell_;
  Unpark(&bell_);
}

}  // namespace se::impl
