#ifndef SE_CPP_MODULE_H_
#define SE_CPP_MODULE_H_

#include <concepts>
#include <utility>

#include "absl/status/statusor.h"
#include "se_c_api.h"
#include "se_cpp/kernel.h"
#include "se_cpp/owner.h"

namespace se {

// Code that is loaded on a device. Its kernels may outlive it.
class Module : public Owner<Module, SE_Module> {
 public:
  using Owner::Owner;

  // NOT_FOUND: the module has no such kernel.
  absl::StatusOr<Kernel> GetKernel(const char* name) const;

  // The same as a TypedKernel: GetKernel<Scale>("scale").
  template <std::constructible_from<Kernel> Typed>
  absl::StatusOr<Typed> GetKernel(const char* name) const {
    absl::StatusOr<Kernel> kernel = GetKernel(name);
    if (!kernel.ok()) return kernel.status();
    return Typed(*std::move(kernel));
  }
};

}  // namespace se

#endif  // SE_CPP_MODULE_H_
