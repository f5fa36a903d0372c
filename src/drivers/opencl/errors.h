// Inside the driver a failure is an exception, which Entry turns into a code
// before it can reach the runtime.
#ifndef SE_DRIVERS_OPENCL_ERRORS_H_
#define SE_DRIVERS_OPENCL_ERRORS_H_

#include <CL/cl.h>

#include <string>

#include "se_c_api.h"

namespace se::opencl {

struct Error {
  SE_Code code;
  std::string message;
  cl_int native_code = CL_SUCCESS;
};

// "`what` gave CL_INVALID_VALUE (-30)", under the nearest SE_Code.
Error NativeError(cl_int native_code, const std::string& what);

inline void Check(cl_int native_code, const char* what) {
  if (native_code != CL_SUCCESS) throw NativeError(native_code, what);
}

// Describes the exception that is being handled.
SE_Code ReportException(SE_Error* error);

// Entry<Function> takes the function's arguments and an SE_Error*.
template <auto kFunction>
inline constexpr auto Entry = nullptr;

template <typename... Args, void (*kFunction)(Args...)>
inline constexpr auto Entry<kFunction> = +[](Args... args, SE_Error* error) {
  try {
    kFunction(args...);
    return SE_Code{SE_OK};
  } catch (...) {
    return ReportException(error);
  }
};

}  // namespace se::opencl

#endif  // SE_DRIVERS_OPENCL_ERRORS_H_
