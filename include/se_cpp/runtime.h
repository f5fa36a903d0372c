#ifndef SE_CPP_RUNTIME_H_
#define SE_CPP_RUNTIME_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "se_c_api.h"
#include "se_cpp/execution.h"
#include "se_cpp/executor.h"

namespace se {

using DriverInfo = SE_DriverInfo;

// A copy of the runtime library. This is only a pointer to its table: copy it
// freely, and drop it while other objects live. The library never unloads.
class Runtime {
 public:
  // Loads the library at path, else the one that the environment variable
  // SE_RUNTIME_LIBRARY names, else libse_runtime.so.1. A name without a slash
  // is looked up by the system's loader, not in the working directory.
  // NOT_FOUND: it cannot be loaded. FAILED_PRECONDITION: it is some other
  // library, or has another major version.
  static absl::StatusOr<Runtime> Load(const std::string& path = "");

  // The same for a library that is linked or loaded already.
  static absl::StatusOr<Runtime> FromEntryPoint(SE_GetApiFn get_api);

  // Uses a table of the caller's, which must outlive all that is made from it.
  // A method whose entry is past its struct_size gives UNIMPLEMENTED.
  static absl::StatusOr<Runtime> FromTable(const SE_ExecutorApiFn* api);

  const SE_ExecutorApiFn* api() const { return api_; }

  // The library's release, such as "1.2.0".
  const char* version() const { return api_->Runtime_Version(); }

  // The file that the runtime's code came from.
  std::string path() const;

  // Overrides a setting ("SE_LOG", ...); null takes the override away.
  absl::Status Set(const char* name, const char* value) const;

  // Adds the drivers in a file or folder, or one that is linked in.
  absl::Status LoadDriver(const char* path) const;
  absl::Status AddDriver(SE_InitDriverFn init) const;

  // Both start every driver. Unusable drivers are listed with the reason.
  absl::StatusOr<std::vector<DriverInfo>> ListDrivers() const;
  absl::StatusOr<std::vector<DeviceInfo>> ListDevices() const;

  absl::StatusOr<Executor> Open(const ExecutorOptions& options = {}) const;

  absl::StatusOr<ExecutionTracker> CreateTracker() const;

  // After this, no lambda of an executor that was opened with this
  // ExecutorOptions::client is called or destroyed. Waits for those that are
  // running. Call it before unloading their code.
  absl::Status Quiesce(const void* client,
                       absl::Duration timeout = absl::InfiniteDuration()) const;

 private:
  explicit Runtime(const SE_ExecutorApiFn* api) : api_(api) {}

  const SE_ExecutorApiFn* api_;
};

}  // namespace se

#endif  // SE_CPP_RUNTIME_H_
