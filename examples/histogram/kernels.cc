#include "kernels.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "se_cpp/macros.h"

#ifdef HISTOGRAM_HAS_CUDA
// What nvcc made of kernels.cu.
extern "C" const unsigned char histogram_fatbin[];
extern "C" uint32_t histogram_fatbinLength;
#endif

namespace histogram {
namespace {

#ifdef HISTOGRAM_HAS_CUDA
absl::StatusOr<se::Module> LoadCudaModule(const se::Executor& executor) {
  return executor.LoadModule("fatbin",
                             {reinterpret_cast<const char*>(histogram_fatbin),
                              histogram_fatbinLength});
}
#endif

// The two kernels, written for one format of module.
struct Variant {
  const char* format;
  absl::StatusOr<se::Module> (*load)(const se::Executor& executor);
  uint32_t group_items;  // what suits it best; it works with fewer
};

constexpr Variant kVariants[] = {
    {SE_FORMAT_HOST_TABLE, LoadHostModule, 1},
    {"opencl-c", LoadOpenClModule, kBins},
#ifdef HISTOGRAM_HAS_CUDA
    {"fatbin", LoadCudaModule, kBins},
#endif
};

absl::StatusOr<Kernels> Load(const se::Executor& executor,
                             const Variant& variant) {
  SE_ASSIGN_OR_RETURN(const se::Module module, variant.load(executor));
  Kernels kernels;
  SE_ASSIGN_OR_RETURN(kernels.count, module.GetKernel<Kernels::Count>("count"));
  SE_ASSIGN_OR_RETURN(kernels.sum, module.GetKernel<Kernels::Sum>("sum"));
  kernels.group_items = variant.group_items;
  for (const se::Kernel* kernel :
       {&kernels.count.untyped(), &kernels.sum.untyped()}) {
    SE_ASSIGN_OR_RETURN(const se::KernelInfo info, kernel->Describe());
    if (info.max_group_items != 0) {
      kernels.group_items = std::min(kernels.group_items, info.max_group_items);
    }
  }
  return kernels;
}

}  // namespace

absl::StatusOr<Kernels> LoadKernels(const se::Executor& executor) {
  SE_ASSIGN_OR_RETURN(const se::DeviceInfo device, executor.Describe());
  std::string formats;
  for (const Variant& variant : kVariants) {
    if (se::HasModuleFormat(device, variant.format)) {
      return Load(executor, variant);
    }
    absl::StrAppend(&formats, formats.empty() ? "" : ",", variant.format);
  }
  return absl::UnimplementedError(absl::StrFormat(
      "device %s cannot run this program's kernels: they are in the formats "
      "%s, and it takes %s; try SE_DEVICE=host:0",
      device.name, formats,
      *device.module_formats == '\0' ? "none" : device.module_formats));
}

}  // namespace histogram
