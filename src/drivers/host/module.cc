#include "module.h"

#include <climits>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace se::host {
namespace {

// Long names are cut, so that the rest of the message fits its buffer.
std::string Quoted(absl::string_view text) {
  constexpr size_t kMaxShown = 400;
  return absl::StrCat("\"", absl::Utf8SafeCHexEscape(text.substr(0, kMaxShown)),
                      text.size() > kMaxShown ? "...\"" : "\"");
}

absl::StatusOr<Kernel> ReadEntry(const SE_HostKernel& entry) {
  const auto bad = [&](const auto&... parts) {
    return absl::InvalidArgumentError(
        absl::StrCat("the kernel ", Quoted(entry.name), " has ", parts...));
  };
  if (entry.function == nullptr) return bad("a null function");
  if ((entry.flags & ~SE_KERNEL_PARAMS_KNOWN) != 0) {
    return bad("the unknown flags 0x",
               absl::Hex(entry.flags & ~SE_KERNEL_PARAMS_KNOWN));
  }
  if (entry.param_count > SE_MAX_KERNEL_ARGS) {
    return bad(entry.param_count, " parameters; the limit is ",
               SE_MAX_KERNEL_ARGS);
  }
  if (entry.param_count > 0 && entry.params == nullptr) {
    return bad("a param_count of ", entry.param_count, " but null params");
  }
  Kernel kernel{entry.name,
                entry.function,
                entry.flags != 0 || entry.param_count > 0,
                {entry.params, entry.params + entry.param_count}};
  for (const SE_KernelParam& param : kernel.params) {
    if (param.kind > SE_ARG_SCALAR_OR_BUFFER) {
      return bad("a parameter of the unknown kind ", param.kind);
    }
  }
  return kernel;
}

absl::StatusOr<SharedObject> OpenPath(absl::string_view path) {
  // The size may count the NUL at the end, as sizeof does.
  const absl::string_view nul("", 1);
  absl::ConsumeSuffix(&path, nul);
  if (path.empty() || path.size() >= PATH_MAX || absl::StrContains(path, nul)) {
    return absl::InvalidArgumentError(
        "the data is not a path; for the bytes of a shared object, use the "
        "format " SE_FORMAT_HOST_OBJECT);
  }
  absl::StatusOr<SharedObject> object = SharedObject::Open(std::string(path));
  if (object.ok()) return object;
  return absl::Status(
      object.status().code(),
      absl::StrCat(Quoted(path), ": ", object.status().message()));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Module>> Module::Load(absl::string_view format,
                                                     absl::string_view data) {
  auto module = std::make_unique<Module>();
  absl::Status status;
  if (format == SE_FORMAT_HOST_OBJECT) {
    status = module->Adopt(SharedObject::FromBytes(data));
  } else if (format == SE_FORMAT_HOST_PATH) {
    status = module->Adopt(OpenPath(data));
  } else if (absl::StartsWith(data, "\177ELF\2\1\1")) {
    // Read as a table, it would be wild pointers.
    status = absl::InvalidArgumentError(
        "the data is a shared object, not a table; use the "
        "format " SE_FORMAT_HOST_OBJECT);
  } else {
    status = module->ReadTable(
        {reinterpret_cast<const std::byte*>(data.data()), data.size()});
  }
  if (!status.ok()) return status;
  return module;
}

absl::Status Module::Adopt(absl::StatusOr<SharedObject> object) {
  if (!object.ok()) return object.status();
  object_ = *std::move(object);
  return ReadTable(object_->FindData("se_host_kernels"));
}

absl::Status Module::ReadTable(absl::Span<const std::byte> bytes) {
  // AddressSanitizer pads the arrays of a shared object.
  if (!object_ && bytes.size() % sizeof(SE_HostKernel) != 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a table of ", bytes.size(), " bytes is no array of SE_HostKernel, ",
        "which has ", sizeof(SE_HostKernel)));
  }
  for (const SE_HostKernel& entry :
       absl::MakeSpan(reinterpret_cast<const SE_HostKernel*>(bytes.data()),
                      bytes.size() / sizeof(SE_HostKernel))) {
    if (entry.name == nullptr) {
      if (entry.function == nullptr) break;
      return absl::InvalidArgumentError(absl::StrCat(
          "the kernel at index ", kernels_.size(), " has a null name"));
    }
    absl::StatusOr<Kernel> kernel = ReadEntry(entry);
    if (!kernel.ok()) return kernel.status();
    if (!kernels_.emplace(entry.name, *std::move(kernel)).second) {
      return absl::InvalidArgumentError(
          absl::StrCat("two kernels have the name ", Quoted(entry.name)));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Kernel*> Module::Find(const std::string& name) {
  // Outside the lock, as it takes the dynamic loader's.
  void* exported = object_ ? object_->FindFunction(name.c_str()) : nullptr;

  const std::lock_guard lock(mutex_);
  if (exported != nullptr) {
    kernels_.try_emplace(
        name,
        Kernel{name, reinterpret_cast<SE_HostKernelFn>(exported), false, {}});
  }
  if (const auto found = kernels_.find(name); found != kernels_.end()) {
    return &found->second;
  }
  std::string message = absl::StrCat("the module has no kernel ", Quoted(name));
  if (object_) {
    message += "; a kernel must be an exported function, extern \"C\" in C++";
  } else {
    const char* separator = "; it has ";
    for (const auto& [known, kernel] : kernels_) {
      absl::StrAppend(&message, std::exchange(separator, ", "), Quoted(known));
    }
  }
  return absl::NotFoundError(message);
}

}  // namespace se::host
