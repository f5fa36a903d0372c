#include "impl/sync/reporter.h"

#include <cstdio>

namespace se::impl {

void Reporter::Report(SE_Report report) {
  report.struct_size = sizeof(report);
  if (handler_ == nullptr) {
    std::fprintf(stderr, "se: %s: %s\n", report.key, report.message);
  } else {
    client_->Notify([&] { handler_(user_data_, &report); });
  }
}

}  // namespace se::impl
