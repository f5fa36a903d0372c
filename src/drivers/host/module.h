// Host modules, in their three formats.
#ifndef SE_DRIVERS_HOST_MODULE_H_
#define SE_DRIVERS_HOST_MODULE_H_

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "se_c_api.h"
#include "shared_object.h"

namespace se::host {

struct Kernel {
  std::string name;
  SE_HostKernelFn function = nullptr;
  bool params_known = false;
  std::vector<SE_KernelParam> params;
};

class Module {
 public:
  // `data` is aligned to 16.
  static absl::StatusOr<std::unique_ptr<Module>> Load(absl::string_view format,
                                                      absl::string_view data);

  // The kernel lasts as long as the module. Thread-safe.
  absl::StatusOr<Kernel*> Find(const std::string& name);

 private:
  absl::Status ReadTable(absl::Span<const std::byte> bytes);
  absl::Status Adopt(absl::StatusOr<SharedObject> object);

  std::optional<SharedObject> object_;
  std::mutex mutex_;
  // Those of a table, and the exported functions that have been asked for.
  std::map<std::string, Kernel> kernels_;
};

}  // namespace se::host

#endif  // SE_DRIVERS_HOST_MODULE_H_
