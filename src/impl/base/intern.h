#ifndef SE_IMPL_BASE_INTERN_H_
#define SE_IMPL_BASE_INTERN_H_

#include "absl/strings/string_view.h"

namespace se::impl {

// A copy of `text` that lasts as long as the process, and its forks. Equal
// texts share one, so asking again costs no memory.
const char* Intern(absl::string_view text);

}  // namespace se::impl

#endif  // SE_IMPL_BASE_INTERN_H_
