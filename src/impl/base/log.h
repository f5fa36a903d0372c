// Lines on standard error, if the setting SE_LOG asks for them.
#ifndef SE_IMPL_BASE_LOG_H_
#define SE_IMPL_BASE_LOG_H_

#include "absl/strings/string_view.h"

namespace se::impl {

enum class LogLevel { kOff, kError, kWarning, kInfo, kDebug };

void Log(LogLevel level, absl::string_view message);

}  // namespace se::impl

#endif  // SE_IMPL_BASE_LOG_H_
