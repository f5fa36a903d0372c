// Runs cuBLAS on one of the runtime's streams and on its buffers: y += 2 x.
// Nothing waits for the device until the result is read.

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <iostream>
#include <memory>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "se_cpp/se.h"

namespace {

absl::Status FromBlas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("cuBLAS gave status ", status));
}

absl::Status EnqueueAxpy(cublasHandle_t blas, const se::Stream& stream,
                         float factor, se::DeviceSlice<const float> x,
                         se::DeviceSlice<float> y) {
  SE_ASSIGN_OR_RETURN(const se::MemoryInfo x_info, x.Describe());
  SE_ASSIGN_OR_RETURN(const se::MemoryInfo y_info, y.Describe());

  // The section puts the call after the stream's earlier work, and keeps the
  // buffers that it names from reuse until the call has finished.
  const se::BufferUse uses[] = {se::Reads(x), se::ReadsAndWrites(y)};
  SE_ASSIGN_OR_RETURN(se::Section section,
                      stream.BeginSection({.label = "axpy", .uses = uses}));
  cublasStatus_t status =
      cublasSetStream(blas, static_cast<cudaStream_t>(section.native_stream()));
  if (status == CUBLAS_STATUS_SUCCESS) {
    status = cublasSaxpy(blas, static_cast<int>(x.size()), &factor,
                         reinterpret_cast<float*>(x_info.device_address), 1,
                         reinterpret_cast<float*>(y_info.device_address), 1);
  }
  return section.End(FromBlas(status));
}

absl::Status Run() {
  SE_ASSIGN_OR_RETURN(se::Runtime runtime, se::Runtime::Load());
  SE_ASSIGN_OR_RETURN(se::Executor executor,
                      runtime.Open({.device = "cuda:0"}));
  SE_ASSIGN_OR_RETURN(se::Stream stream, executor.CreateStream());

  // Both runtimes use the device's primary context.
  if (const cudaError_t error = cudaSetDevice(0); error != cudaSuccess) {
    return absl::InternalError(absl::StrCat("cudaSetDevice gave ", error));
  }
  cublasHandle_t blas = nullptr;
  SE_RETURN_IF_ERROR(FromBlas(cublasCreate(&blas)));
  const std::unique_ptr<cublasContext, decltype(&cublasDestroy)> owner(
      blas, cublasDestroy);

  SE_ASSIGN_OR_RETURN(auto host, executor.AllocatePinned<float>(4));
  SE_ASSIGN_OR_RETURN(auto x, executor.Allocate<float>(host.size()));
  SE_ASSIGN_OR_RETURN(auto y, executor.Allocate<float>(host.size()));
  std::iota(host.span().begin(), host.span().end(), 1.0F);
  SE_RETURN_IF_ERROR(stream.Copy(x, host));
  SE_RETURN_IF_ERROR(stream.Fill(y, 10.0F));
  SE_RETURN_IF_ERROR(EnqueueAxpy(blas, stream, 2.0F, x, y));
  SE_RETURN_IF_ERROR(stream.Copy(host, y));
  SE_RETURN_IF_ERROR(stream.Synchronize());
  std::cout << absl::StrJoin(host.span(), " ") << "\n";
  return absl::OkStatus();
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
