// Finding drivers on disk, and mapping them into the process.
// RESOURCE_EXHAUSTED says nothing about the files: it is a shortage.
#ifndef SE_IMPL_DRIVER_DRIVER_FILES_H_
#define SE_IMPL_DRIVER_DRIVER_FILES_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "se_c_api.h"

namespace se::impl {

struct DriverFiles {
  bool from_folder = false;
  std::vector<std::string> paths;  // absolute, with links resolved
};

// The file at `path`, or the libse_driver_*.so in the folder there, by name.
absl::StatusOr<DriverFiles> ListDriverFiles(const std::string& path);

// se/drivers beside this library, or empty if its place is unknown.
std::string InstalledDriverFolder();

// Loads a file for good, and gives its SE_InitDriver.
absl::StatusOr<SE_InitDriverFn> LoadDriverFile(const std::string& path);

}  // namespace se::impl

#endif  // SE_IMPL_DRIVER_DRIVER_FILES_H_
