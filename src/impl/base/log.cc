#include "impl/base/log.h"

#include <unistd.h>

#include <string>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "impl/base/setting_values.h"
#include "impl/base/settings.h"
#include "impl/base/status.h"

namespace se::impl {

void Log(LogLevel level, absl::string_view message) {
  IfMemoryAllows([&] {
    if (level == LogLevel::kOff || level > CurrentLogLevel()) return;
    const std::string line =
        absl::StrCat("se_runtime: ", LogLevelName(level), ": ", message, "\n");
    // One write keeps the lines of several threads apart, and takes no lock
    // that a fork could have left held.
    std::ignore = write(STDERR_FILENO, line.data(), line.size());
  });
}

}  // namespace se::impl
