#include "impl/base/status.h"

#include <cstring>
#include <new>
#include <string>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "impl/base/text.h"

namespace se::impl {
namespace {

constexpr absl::string_view kDetailsKey = "se.details";

}  // namespace

ErrorDetails DetailsOf(const absl::Status& status) {
  ErrorDetails details;
  if (const auto payload = status.GetPayload(kDetailsKey)) {
    std::memcpy(&details, std::string(*payload).data(), sizeof(details));
  }
  return details;
}

absl::Status WithDetails(absl::Status status, ErrorDetails details) {
  if (details.native_code != 0 || details.flags != 0) {
    const absl::string_view bytes(reinterpret_cast<const char*>(&details),
                                  sizeof(details));
    status.SetPayload(kDetailsKey, absl::Cord(bytes));
  }
  return status;
}

absl::Status Prefix(absl::string_view context, const absl::Status& status) {
  if (status.ok()) return status;
  return WithDetails(
      {status.code(), absl::StrCat(context, ": ", status.message())},
      DetailsOf(status));
}

absl::Status ForeignError(SE_Code code, absl::string_view message) {
  const std::string text =
      message.empty() ? "no reason given" : Printable(message);
  if (code <= SE_OK || code > SE_UNAUTHENTICATED) {
    return absl::UnknownError(absl::StrCat(text, " (code ", code, ")"));
  }
  return {static_cast<absl::StatusCode>(code), text};
}

absl::Status CaughtStatus() {
  // A forced unwind is not a C++ exception, so there is no pointer to it.
  if (!std::current_exception()) throw;
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("the host is out of memory");
  } catch (const std::exception& exception) {
    return absl::UnknownError(
        absl::StrCat("exception: ", Printable(exception.what())));
  } catch (...) {
    return absl::UnknownError("exception of an unknown type");
  }
}

}  // namespace se::impl
