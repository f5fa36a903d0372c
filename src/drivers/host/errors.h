// Filling in an SE_Error.
#ifndef SE_DRIVERS_HOST_ERRORS_H_
#define SE_DRIVERS_HOST_ERRORS_H_

#include <cstdio>
#include <exception>
#include <new>

#include "absl/status/status.h"
#include "kit/shortage.h"
#include "se_c_api.h"

namespace se::host {

inline SE_Code Report(const absl::Status& status, SE_Error* error) {
  std::snprintf(error->message, error->message_capacity, "%.*s",
                static_cast<int>(status.message().size()),
                status.message().data());
  return status.raw_code();
}

// Runs `call`, which returns an SE_Code, and lets no exception cross the ABI.
template <typename Call>
SE_Code Catching(SE_Error* error, Call call) {
  const auto fail = [&](SE_Code code, const char* what, const char* detail) {
    std::snprintf(error->message, error->message_capacity, "%s%s", what,
                  detail);
    return code;
  };
  try {
    return call();
  } catch (const std::bad_alloc&) {
    kit::ReportNoMemory(error->message, error->message_capacity);
    return SE_RESOURCE_EXHAUSTED;
  } catch (const std::exception& exception) {
    return fail(SE_UNKNOWN, "exception: ", exception.what());
  } catch (...) {
    // A forced unwind has no exception object, and swallowing it aborts.
    if (!std::current_exception()) throw;
    return fail(SE_UNKNOWN, "exception of an unknown type", "");
  }
}

}  // namespace se::host

#endif  // SE_DRIVERS_HOST_ERRORS_H_
