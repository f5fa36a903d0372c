#ifndef SE_CPP_MACROS_H_
#define SE_CPP_MACROS_H_

#include <utility>

#include "absl/status/status.h"

// Other device runtimes define these two names, with the same meaning.

// Returns from the calling function if an absl::Status is an error.
#ifndef SE_RETURN_IF_ERROR
#define SE_RETURN_IF_ERROR(expression)                              \
  do {                                                              \
    if (::absl::Status se_status = (expression); !se_status.ok()) { \
      return se_status;                                             \
    }                                                               \
  } while (false)
#endif

// The same for an absl::StatusOr, whose value otherwise goes to the target:
//
//   SE_ASSIGN_OR_RETURN(se::Stream stream, executor.CreateStream());
#ifndef SE_ASSIGN_OR_RETURN
#define SE_ASSIGN_OR_RETURN(target, ...) \
  SE_INTERNAL_ASSIGN(SE_INTERNAL_NAME(__COUNTER__), target, __VA_ARGS__)
#endif

#define SE_INTERNAL_PASTE(a, b) a##b
#define SE_INTERNAL_NAME(number) SE_INTERNAL_PASTE(se_result_, number)
// NOLINTBEGIN(bugprone-macro-parentheses): target may be a declaration.
#define SE_INTERNAL_ASSIGN(result, target, ...)        \
  auto result = (__VA_ARGS__);                         \
  if (!result.ok()) return std::move(result).status(); \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#endif  // SE_CPP_MACROS_H_
