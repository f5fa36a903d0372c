// The process's drivers and their devices.
#ifndef SE_IMPL_DRIVER_REGISTRY_H_
#define SE_IMPL_DRIVER_REGISTRY_H_

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "impl/base/ref.h"
#include "impl/driver/device.h"

namespace se::impl {

// Opens "driver:ordinal" or "driver", or shares it if it is open.
absl::StatusOr<Ref<Device>> OpenDevice(absl::string_view name);

}  // namespace se::impl

#endif  // SE_IMPL_DRIVER_REGISTRY_H_
