#include "command_line.h"

#include <cerrno>
#include <cstdio>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace histogram {

absl::StatusOr<Arguments> Parse(absl::Span<char* const> words) {
  Arguments arguments;
  bool options_ended = false;
  for (const absl::string_view word : words) {
    if (options_ended || word == "-" || !absl::StartsWith(word, "-")) {
      if (arguments.path.has_value()) {
        return absl::InvalidArgumentError("more than one file is given");
      }
      arguments.path = std::string(word);
    } else if (word == "--") {
      options_ended = true;
    } else if (word == "--all") {
      arguments.all_bytes = true;
    } else if (word == "--help" || word == "-h") {
      arguments.help = true;
    } else {
      return absl::InvalidArgumentError(
          absl::StrCat("unknown option ", absl::Utf8SafeCEscape(word)));
    }
  }
  return arguments;
}

absl::Status Print(const std::string& text) {
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    return absl::ErrnoToStatus(errno, "cannot write to standard output");
  }
  return absl::OkStatus();
}

}  // namespace histogram
