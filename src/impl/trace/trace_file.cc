#include "impl/trace/trace_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <system_error>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "impl/base/clock.h"
#include "impl/base/process.h"
#include "impl/base/status.h"
#include "impl/base/text.h"
#include "kit/system_error.h"

namespace se::impl {
namespace {

constexpr uint64_t kPage = 4096;  // Linux has no smaller ones
constexpr uint64_t kMinGrowth = 64 << 10;
constexpr uint64_t kMaxGrowth = 4 << 20;

// How the files of this process, and of those forked from it, begin.
std::string FamilyHeader() {
  struct Family {
    std::atomic<uint64_t> id;
  };
  std::atomic<uint64_t>& id = AcrossForks<Family>().id;
  uint64_t unset = 0;
  id.compare_exchange_strong(unset, NowNs(CLOCK_REALTIME));
  return absl::StrCat(R"([{"run":")", absl::Hex(id.load()), R"(",)");
}

std::string OwnHeader() {
  return absl::StrCat(FamilyHeader(), R"("pid":)", getpid(),
                      R"(,"ph":"M","name":"process_name",)"
                      R"("args":{"name":"SE Runtime"}})");
}

// The length of the whole events that open `events` and fit into `room`.
size_t WholeEventsWithin(absl::string_view events, size_t room) {
  if (events.size() <= room) return events.size();
  return events.rfind(TraceFile::kSeparator, room);
}

}  // namespace

absl::StatusOr<std::unique_ptr<TraceFile>> TraceFile::Open(
    const std::string& path) {
  // Without O_NONBLOCK, opening a pipe or a terminal could hang.
  const int descriptor = open(
      path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666);
  const int open_error = errno;
  auto file = std::make_unique<TraceFile>(path, descriptor);
  if (descriptor < 0) return file->Error(open_error);
  struct stat status {};
  if (fstat(descriptor, &status) != 0) return file->Error(errno);
  file->id_ = {status.st_dev, status.st_ino};
  file->regular_ = S_ISREG(status.st_mode);
  return file;
}

TraceFile::~TraceFile() {
  // Closing alone would leave the lock with forked children.
  if (locked_) flock(descriptor_, LOCK_UN);
  if (descriptor_ >= 0) close(descriptor_);
}

absl::StatusOr<bool> TraceFile::Claim() {
  const std::string header = OwnHeader();
  if (regular_) {
    // A file system without locks gives another error, and no protection.
    locked_ = flock(descriptor_, LOCK_EX | LOCK_NB) == 0;
    if (!locked_ && errno == EWOULDBLOCK) return false;
    const std::string found = Read(0, header.size());
    if (found == header) {
      end_ = bracket_ = lseek(descriptor_, -1, SEEK_END);
      continued_ = Read(bracket_, 1) == "]";
      if (continued_) return true;
    } else if (absl::StartsWith(found, FamilyHeader())) {
      return false;
    }
    if (ftruncate(descriptor_, 0) != 0) return Error(errno);
  }
  end_ = bracket_ = header.size();
  SE_RETURN_IF_ERROR(Write(0, header + "]"));
  return true;
}

absl::Status TraceFile::Append(absl::string_view events) {
  pages_.clear();
  while (!events.empty()) {
    const size_t room = kPage - (end_ + pages_.size()) % kPage;
    size_t size = WholeEventsWithin(events, room);
    if (size == 0 && room < kPage) {
      pages_.append(room, ' ');
      continue;
    }
    if (size == 0) size = std::min(events.find(kSeparator, 1), events.size());
    pages_.append(events.data(), size);
    events.remove_prefix(size);
  }
  SE_RETURN_IF_ERROR(Reserve(end_ + pages_.size()));
  SE_RETURN_IF_ERROR(Write(end_, pages_));
  end_ += pages_.size();
  return absl::OkStatus();
}

absl::Status TraceFile::Trim() {
  if (!regular_ || bracket_ == end_) return absl::OkStatus();
  SE_RETURN_IF_ERROR(MoveBracket(end_));
  return ftruncate(descriptor_, static_cast<off_t>(end_ + 1)) == 0
             ? absl::OkStatus()
             : Error(errno);
}

absl::Status TraceFile::Reserve(uint64_t end) {
  if (end <= bracket_) return absl::OkStatus();
  const uint64_t goal = end + std::clamp(end / 4, kMinGrowth, kMaxGrowth);
  // A full disk shows here, where it does no harm to what is written.
  const std::string spaces(kMinGrowth, ' ');
  uint64_t last = bracket_;
  for (; last < goal; last += spaces.size()) {
    SE_RETURN_IF_ERROR(Write(last + 1, spaces));
  }
  return MoveBracket(last);
}

absl::Status TraceFile::MoveBracket(uint64_t offset) {
  SE_RETURN_IF_ERROR(Write(bracket_, " "));
  bracket_ = offset;
  return Write(bracket_, "]");
}

absl::Status TraceFile::Write(uint64_t offset, absl::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(),
                                   static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return Error(written < 0 ? errno : ENOSPC);
    bytes.remove_prefix(written);
    offset += written;
  }
  return absl::OkStatus();
}

std::string TraceFile::Read(uint64_t offset, size_t size) const {
  std::string bytes(size, '\0');
  bytes.resize(std::max<ssize_t>(
      pread(descriptor_, bytes.data(), size, static_cast<off_t>(offset)), 0));
  return bytes;
}

absl::Status TraceFile::Error(int number) const {
  if (kit::IsShortage(number))
    return kit::SystemError(
        absl::StrCat("cannot write the trace file ", Quote(path_)), number);
  return absl::FailedPreconditionError(absl::StrCat(
      "cannot write the trace file ", Quote(path_), ": ",
      number == ESPIPE ? "it is a pipe or a terminal; name a regular file"
                       : std::generic_category().message(number)));
}

}  // namespace se::impl
