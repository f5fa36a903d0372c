// The plugin's entry point for kernels: assign_add and assign_sub. Left alone,
// TensorFlow would run its own on the host, over device addresses and out of
// the stream's order. So these take every type, if only to refuse it.
#include <memory>
#include <mutex>

#include "address_map.h"
#include "api.h"
#include "device.h"
#include "stream_executor.h"
#include "tensorflow/c/kernels.h"
#include "tensorflow/c/kernels_experimental.h"

namespace se::tf {
namespace {

constexpr int kVariableInput = 0;
constexpr int kValueInput = 1;

using OwnedTensor = std::unique_ptr<TF_Tensor, decltype(&TF_DeleteTensor)>;

// Fails the op with whatever has been put in it.
class OpStatus {
 public:
  explicit OpStatus(TF_OpKernelContext* context) : context_(context) {}
  ~OpStatus() {
    if (!ok()) TF_OpKernelContext_Failure(context_, get());
  }

  TF_Status* get() const { return status_.get(); }
  bool ok() const { return TF_GetCode(get()) == TF_OK; }

 private:
  TF_OpKernelContext* context_;
  OwnedStatus status_ = NewStatus();
};

// For a variable whose buffer is shared with a tensor that was read from it.
void CopyTensor(TF_OpKernelContext* context, TF_Tensor* source,
                TF_Tensor* destination) {
  const OwnedTensor from(source, TF_DeleteTensor);
  const OwnedTensor to(destination, TF_DeleteTensor);
  const OpStatus status(context);
  SP_Stream stream = TF_GetStream(context, status.get());
  const uint64_t size = TF_TensorByteSize(source);
  if (!status.ok() || size == 0) return;
  EnqueueDeviceCopy(stream, TF_TensorData(destination), TF_TensorData(source),
                    size, status.get());
}

void AddToTensor(TF_OpKernelContext* context, TF_Tensor* tensor,
                 TF_Tensor* value, int sign) {
  const OwnedTensor owned_tensor(tensor, TF_DeleteTensor);
  const OwnedTensor owned_value(value, TF_DeleteTensor);
  const OpStatus status(context);
  SP_Stream stream = TF_GetStream(context, status.get());
  const uint64_t size = TF_TensorByteSize(tensor);
  if (!status.ok() || size == 0) return;
  if (TF_TensorType(tensor) != TF_TensorType(value)) {
    TF_SetStatus(status.get(), TF_INVALID_ARGUMENT,
                 "the value and the variable differ in their dtype");
    return;
  }
  const auto y = FindOnDevice(TF_TensorData(tensor), size, status.get());
  const auto x = FindOnDevice(TF_TensorData(value), size, status.get());
  if (!y || !x) return;
  stream->device->axpy.Launch(stream, TF_TensorType(tensor), *y, sign, *x,
                              status.get());
}

// TF_AssignUpdateVariable aborts on a variable that does not exist.
bool VariableExists(TF_OpKernelContext* context, TF_Status* status) {
  TF_Tensor* tensor = nullptr;
  TF_GetInputTensorFromVariable(context, kVariableInput, /*lock_held=*/false,
                                /*isVariantType=*/false, /*sparse=*/false,
                                CopyTensor, &tensor, status);
  return OwnedTensor(tensor, TF_DeleteTensor) != nullptr;
}

template <int kSign>
void UpdateVariable(void* /*kernel*/, TF_OpKernelContext* context) {
  const OpStatus status(context);
  if (!VariableExists(context, status.get())) return;
  TF_AssignUpdateVariable(context, kVariableInput, kValueInput, kSign,
                          /*isVariantType=*/0, CopyTensor, AddToTensor,
                          status.get());
}

void RegisterOp(const char* op, void (*compute)(void*, TF_OpKernelContext*)) {
  TF_KernelBuilder* builder =
      TF_NewKernelBuilder(op, kDeviceType, nullptr, compute, nullptr);
  TF_KernelBuilder_HostMemory(builder, "resource");
  const OwnedStatus status = NewStatus();
  TF_RegisterKernelBuilder(op, builder, status.get());
  if (TF_GetCode(status.get()) != TF_OK) Warn(TF_Message(status.get()));
}

}  // namespace
}  // namespace se::tf

SE_EXPORT void TF_InitKernel() {
  static std::once_flag once;  // the plugin may be loaded again
  std::call_once(once, [] {
    se::tf::RegisterOp("AssignAddVariableOp", se::tf::UpdateVariable<1>);
    se::tf::RegisterOp("AssignSubVariableOp", se::tf::UpdateVariable<-1>);
  });
}
