// The process's drivers and their devices. In the order of their indices: the
// host driver, those of SE_DRIVER_PATH, those in se/drivers beside the library,
// and those added by a call. Whichever comes first keeps a contested name.
// So a look for drivers that meets a shortage stops there, with
// RESOURCE_EXHAUSTED, and the next one goes on.
#ifndef SE_IMPL_DRIVER_REGISTRY_H_
#define SE_IMPL_DRIVER_REGISTRY_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "impl/base/ref.h"
#include "impl/driver/device.h"
#include "se_c_api.h"

namespace se::impl {

// Opens "driver:ordinal" or "driver", or shares it if it is open.
absl::StatusOr<Ref<Device>> OpenDevice(absl::string_view name);

// The Runtime_* entries of the same names.
absl::Status LoadDriver(const std::string& path);
absl::Status AddDriver(SE_InitDriverFn init);
absl::StatusOr<uint32_t> CountDrivers();
absl::StatusOr<SE_DriverInfo> DescribeDriver(uint32_t index);
absl::StatusOr<uint32_t> CountDevices();
absl::StatusOr<SE_DeviceInfo> DescribeDevice(uint32_t index);

}  // namespace se::impl

#endif  // SE_IMPL_DRIVER_REGISTRY_H_
