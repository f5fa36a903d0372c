#ifndef SE_CPP_KERNEL_H_
#define SE_CPP_KERNEL_H_

#include <array>
#include <concepts>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "absl/status/statusor.h"
#include "se_c_api.h"
#include "se_cpp/device_slice.h"
#include "se_cpp/owner.h"

namespace se {

using KernelInfo = SE_KernelInfo;

struct Dim3 {
  uint32_t x = 1;
  uint32_t y = 1;
  uint32_t z = 1;
};

struct LaunchDims {
  Dim3 groups = {};
  Dim3 group_size = {};
  uint32_t rank = 0;  // default: up to the last dimension that is not 1
};

// A kernel argument: scratch memory for count elements in each workgroup.
template <WritableElement T>
struct LocalMemory {
  uint32_t count = 0;
};

// A kernel whose arguments are checked at launch only.
class Kernel : public Owner<Kernel, SE_Kernel> {
 public:
  using Owner::Owner;

  absl::StatusOr<KernelInfo> Describe() const;
};

namespace internal {

// A host address would mean nothing on a device.
template <typename T>
concept Scalar = Element<T> && !std::is_pointer_v<T> && !std::is_array_v<T> &&
                 !std::derived_from<T, DeviceSliceBase>;

template <Scalar T>
SE_KernelArg ToKernelArg(const T& scalar) {
  return {SE_ARG_SCALAR, 0, &scalar, sizeof(T), {}};
}
template <typename T>
SE_KernelArg ToKernelArg(const DeviceSlice<T>& buffer) {
  const uint32_t access =
      std::is_const_v<T> ? SE_ACCESS_READ : SE_ACCESS_READ_WRITE;
  return {SE_ARG_BUFFER, access, nullptr, 0, buffer.raw()};
}
template <typename T>
SE_KernelArg ToKernelArg(const LocalMemory<T>& local) {
  return {SE_ARG_LOCAL, 0, nullptr, uint64_t{local.count} * sizeof(T), {}};
}

}  // namespace internal

// DeviceSlice<T>, DeviceSlice<const T>, LocalMemory<T>, or a trivially copyable
// scalar other than a pointer.
template <typename Param>
concept KernelParam = Element<Param> && requires(const Param& param) {
  internal::ToKernelArg(param);
};

// Arg converts to Param, and without narrowing.
template <typename Arg, typename Param>
concept PassesAs = std::convertible_to<const Arg&, Param> &&
    requires(const Arg& arg) {
  Param{arg};
};

// A kernel whose arguments are checked when Stream::Launch is compiled. It only
// reads a buffer whose element type is const.
//
//   using Scale = se::TypedKernel<se::DeviceSlice<const float>,
//                                 se::DeviceSlice<float>, float>;
template <KernelParam... Params>
class TypedKernel {
 public:
  TypedKernel() = default;
  explicit TypedKernel(Kernel kernel) : kernel_(std::move(kernel)) {}

  const Kernel& untyped() const { return kernel_; }

  template <typename... Args>
  static constexpr bool Takes() {
    if constexpr (sizeof...(Args) == sizeof...(Params)) {
      return (PassesAs<Args, Params> && ...);
    } else {
      return false;
    }
  }

  // The result points at the scalars: use it in the same expression.
  static std::array<SE_KernelArg, sizeof...(Params)> Pack(
      const Params&... params) {
    return {internal::ToKernelArg(params)...};
  }

 private:
  Kernel kernel_;
};

// A TypedKernel that can be launched with these arguments.
template <typename Typed, typename... Args>
concept KernelTaking = Typed::template Takes<Args...>();

}  // namespace se

#endif  // SE_CPP_KERNEL_H_
