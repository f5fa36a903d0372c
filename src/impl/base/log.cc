#include "impl/base/log.h"

#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "impl/base/setting_values.h"
#include "impl/base/settings.h"
#include "impl/base/status.h"

namespace se::impl {

void Log(LogLevel level, absl::string_view message) {
  IfMemoryAllows([&] {
    if (level == LogLevel::kOff || level > CurrentLogLevel()) return;
    Announce(absl::StrCat(LogLevelName(level), ": ", message));
  });
}

void Announce(absl::string_view message) {
  const auto part = [](absl::string_view text) {
    return iovec{const_cast<char*>(text.data()), text.size()};
  };
  const std::array line = {part("se_runtime: "), part(message), part("\n")};
  // One write keeps the lines of several threads apart, needs no memory, and
  // takes no lock that a fork could have left held.
  std::ignore = writev(STDERR_FILENO, line.data(), line.size());
}

}  // namespace se::impl
