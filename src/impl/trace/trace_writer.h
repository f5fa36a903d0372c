// Carries events to a trace file, on a thread of its own and in bounded memory.
#ifndef SE_IMPL_TRACE_TRACE_WRITER_H_
#define SE_IMPL_TRACE_TRACE_WRITER_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "impl/base/spin.h"
#include "impl/trace/trace_file.h"

namespace se::impl {

// Thread-safe. After a write has failed, events are dropped.
class TraceWriter : public std::enable_shared_from_this<TraceWriter> {
 public:
  // The file must be claimed.
  explicit TraceWriter(std::unique_ptr<TraceFile> file)
      : file_(std::move(file)) {}

  // From now until Close, no event stays in memory for long.
  absl::Status Start();

  // Takes whole events, each after a TraceFile::kSeparator. If the disk falls
  // far behind, it waits for the disk rather than lose them.
  void Add(absl::string_view events);

  // Writes all events so far. DATA_LOSS: some write has failed.
  absl::Status Flush();
  // Flushes, and leaves the file without padding.
  void Finish();
  void Close();

 private:
  void Run();
  void WriteOut();
  void Ring();

  SpinLock lock_;
  std::string unwritten_;

  std::mutex file_mutex_;            // taken before lock_
  std::unique_ptr<TraceFile> file_;  // null once closed
  std::string batch_;
  absl::Status status_;

  std::atomic<uint32_t> bell_{0};
};

}  // namespace se::impl

#endif  // SE_IMPL_TRACE_TRACE_WRITER_H_
