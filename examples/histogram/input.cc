#include "input.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "absl/status/status.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace histogram {
namespace {

// The most that Linux grants by default. A larger pipe wakes its writer less.
constexpr int kPipeSize = 1 << 20;

absl::Status CannotRead(const std::string& name, int error) {
  return absl::ErrnoToStatus(error, absl::StrCat("cannot read ", name));
}

}  // namespace

void Input::Close::operator()(std::FILE* file) const {
  if (file != stdin) std::fclose(file);
}

absl::StatusOr<Input> Input::Open(const std::string& path) {
  const bool standard = path == "-";
  Input input;
  input.name_ = standard
                    ? "standard input"
                    : absl::StrCat("\"", absl::Utf8SafeCEscape(path), "\"");
  input.file_.reset(standard ? stdin : std::fopen(path.c_str(), "rbe"));
  if (input.file_ == nullptr) return CannotRead(input.name_, errno);

  const int descriptor = fileno(input.file_.get());
  struct stat info = {};
  if (fstat(descriptor, &info) != 0) return CannotRead(input.name_, errno);
  if (S_ISDIR(info.st_mode)) return CannotRead(input.name_, EISDIR);
  if (S_ISREG(info.st_mode) && info.st_size > 0) input.size_ = info.st_size;

  // Three hints for speed; it does not matter if they are refused. Unbuffered,
  // reads go straight into pinned memory.
  std::setvbuf(input.file_.get(), nullptr, _IONBF, 0);
  posix_fadvise(descriptor, 0, 0, POSIX_FADV_SEQUENTIAL);
  if (S_ISFIFO(info.st_mode)) fcntl(descriptor, F_SETPIPE_SZ, kPipeSize);
  return input;
}

absl::Status Input::KeepPart(uint64_t index, uint64_t count) {
  const auto start_of = [count, size = size_.value_or(0)](uint64_t part) {
    return size / count * part + std::min(part, size % count);
  };
  if (fseeko(file_.get(), static_cast<off_t>(start_of(index)), SEEK_SET) != 0) {
    return CannotRead(name_, errno);
  }
  if (index + 1 < count) left_ = start_of(index + 1) - start_of(index);
  return absl::OkStatus();
}

absl::StatusOr<size_t> Input::Read(absl::Span<uint8_t> buffer) {
  buffer = buffer.subspan(0, left_);
  const size_t size = std::fread(buffer.data(), 1, buffer.size(), file_.get());
  if (std::ferror(file_.get()) != 0) return CannotRead(name_, errno);
  left_ -= size;
  return size;
}

}  // namespace histogram
