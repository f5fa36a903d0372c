#include "se_cpp/status.h"

#include <cstdint>
#include <cstdio>
#include <exception>
#include <new>
#include <string>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"
#include "se_cpp/closure.h"

namespace se {
namespace {

constexpr absl::string_view kWaitExpired = "se_runtime/wait_expired";
constexpr absl::string_view kDeviceLost = "se_runtime/device_lost";
constexpr absl::string_view kNativeCode = "se_runtime/native_code";

absl::Status MakeStatus(SE_Code code, const char* message, int64_t native_code,
                        uint64_t flags) {
  absl::Status status(static_cast<absl::StatusCode>(code), message);
  if ((flags & SE_ERROR_WAIT_EXPIRED) != 0) status.SetPayload(kWaitExpired, {});
  if ((flags & SE_ERROR_DEVICE_LOST) != 0) status.SetPayload(kDeviceLost, {});
  return WithNativeCode(std::move(status), native_code);
}

}  // namespace

bool IsWaitExpired(const absl::Status& status) {
  return status.GetPayload(kWaitExpired).has_value();
}

bool IsDeviceLost(const absl::Status& status) {
  return status.GetPayload(kDeviceLost).has_value();
}

int64_t NativeCode(const absl::Status& status) {
  const auto payload = status.GetPayload(kNativeCode);
  int64_t code = 0;
  return payload.has_value() && absl::SimpleAtoi(std::string(*payload), &code)
             ? code
             : 0;
}

absl::Status WithNativeCode(absl::Status status, int64_t native_code) {
  if (native_code == 0) {
    status.ErasePayload(kNativeCode);
  } else {
    status.SetPayload(kNativeCode, absl::Cord(absl::StrCat(native_code)));
  }
  return status;
}

namespace internal {

absl::Status TakeFailure(const SE_ExecutorApiFn* api, SE_Status* failure) {
  absl::Status status =
      MakeStatus(api->Status_Code(failure), api->Status_Message(failure),
                 api->Status_NativeCode(failure), api->Status_Flags(failure));
  api->Status_Release(failure);
  return status;
}

absl::Status FromError(SE_Code code, const SE_Error& error) {
  if (code == SE_OK) return absl::OkStatus();
  return MakeStatus(code, error.message, error.native_code, error.flags);
}

// The flags stay behind: an expired wait or a lost device that a lambda met is
// not one of its own stream.
SE_Code ToError(const absl::Status& status, SE_Error* error) {
  absl::SNPrintF(error->message, error->message_capacity, "%s",
                 status.message());
  error->native_code = NativeCode(status);
  return static_cast<SE_Code>(status.code());
}

absl::Status FromCurrentException() {
  if (std::current_exception() == nullptr) throw;
  try {
    throw;
  } catch (const std::bad_alloc& exception) {
    return absl::ResourceExhaustedError(
        absl::StrCat("uncaught exception: ", exception.what()));
  } catch (const std::exception& exception) {
    return absl::UnknownError(
        absl::StrCat("uncaught exception: ", exception.what()));
  } catch (...) {
    return absl::UnknownError("uncaught exception of an unknown type");
  }
}

void ReportLostFailure(const absl::Status& status) {
  absl::FPrintF(stderr, "se: a callback failed: %s\n", status.message());
}

}  // namespace internal
}  // namespace se
