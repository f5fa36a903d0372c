#include "images.h"

#include <dlfcn.h>
#include <elf.h>
#include <nvrtc.h>

#include <cstring>
#include <memory>
#include <vector>

#include "driver.h"
#include "kit/exit_guard.h"
#include "kit/library.h"
#include "kit/spellings.h"

namespace se::cuda {
namespace {

// --- Binary formats ----------------------------------------------------------

constexpr std::string_view kCubinMagic = ELFMAG;
constexpr std::string_view kFatbinMagic = "\x50\xed\x55\xba";

struct FatbinHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_size;
  uint64_t body_size;
};

SE_Code CheckHolds(std::string_view data, uint64_t offset, uint64_t size,
                   const char* part, SE_Error* error) {
  if (offset <= data.size() && size <= data.size() - offset) return SE_OK;
  return Fail(SE_INVALID_ARGUMENT,
              "the module is truncated: it has " + std::to_string(data.size()) +
                  " bytes, but " + part + " takes " + std::to_string(size) +
                  " from offset " + std::to_string(offset),
              error);
}

template <typename T>
SE_Code ReadAt(std::string_view data, uint64_t offset, const char* part,
               T& value, SE_Error* error) {
  SE_CUDA_RETURN_IF_ERROR(CheckHolds(data, offset, sizeof(T), part, error));
  std::memcpy(&value, data.data() + offset, sizeof(T));
  return SE_OK;
}

SE_Code CheckCubin(std::string_view data, SE_Error* error) {
  Elf64_Ehdr header{};
  SE_CUDA_RETURN_IF_ERROR(ReadAt(data, 0, "its header", header, error));
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_CUDA) {
    return Fail(SE_INVALID_ARGUMENT,
                "the module is an ELF file, but not a 64-bit one for CUDA",
                error);
  }
  SE_CUDA_RETURN_IF_ERROR(CheckHolds(data, header.e_phoff,
                                     header.e_phnum * sizeof(Elf64_Phdr),
                                     "its table of segments", error));
  for (uint64_t index = 0; index < header.e_shnum; ++index) {
    Elf64_Shdr section{};
    SE_CUDA_RETURN_IF_ERROR(ReadAt(data,
                                   header.e_shoff + index * sizeof(section),
                                   "the header of a section", section, error));
    // Some of NVIDIA's own kinds of section have a size but no bytes.
    if (section.sh_type == SHT_NOBITS || section.sh_type >= SHT_LOPROC)
      continue;
    SE_CUDA_RETURN_IF_ERROR(CheckHolds(data, section.sh_offset, section.sh_size,
                                       "a section", error));
  }
  return SE_OK;
}

SE_Code CheckFatbin(std::string_view data, SE_Error* error) {
  FatbinHeader header{};
  SE_CUDA_RETURN_IF_ERROR(ReadAt(data, 0, "its header", header, error));
  return CheckHolds(data, header.header_size, header.body_size, "its body",
                    error);
}

// --- Text --------------------------------------------------------------------

SE_Code CleanText(std::string_view data, std::string& text, SE_Error* error) {
  if (const size_t nul = data.find('\0'); nul != data.npos) {
    if (data.find_first_not_of('\0', nul) != data.npos) {
      return Fail(SE_INVALID_ARGUMENT,
                  "the module is not UTF-8 text: it has a NUL at offset " +
                      std::to_string(nul),
                  error);
    }
    data = data.substr(0, nul);
  }
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (data.starts_with(kByteOrderMark)) {
    data.remove_prefix(kByteOrderMark.size());
  }
  text.reserve(data.size());
  for (size_t at = 0; at < data.size(); ++at) {
    if (data.substr(at, 2) != "\r\n") text += data[at];
  }
  return SE_OK;
}

// --- NVRTC -------------------------------------------------------------------

#define SE_NVRTC_FUNCTIONS(X) \
  X(CompileProgram)           \
  X(CreateProgram)            \
  X(DestroyProgram)           \
  X(GetCUBIN)                 \
  X(GetCUBINSize)             \
  X(GetErrorString)           \
  X(GetNumSupportedArchs)     \
  X(GetPTX)                   \
  X(GetPTXSize)               \
  X(GetProgramLog)            \
  X(GetProgramLogSize)        \
  X(GetSupportedArchs)

class Nvrtc {
 public:
  // Opening it again is cheap, for it is never closed.
  SE_Code Open(SE_Error* error) {
    // Code from a later major release than libcuda's would not load.
    std::vector<std::string> files;
    for (int major = cu.version / 1000; major >= 12; --major) {
      files.push_back("libnvrtc.so." + std::to_string(major));
    }
    std::string reason = "the format \"cuda\" needs NVRTC";
    const char* setting = Setting("SE_NVRTC_LIBRARY");
    if (setting != nullptr && kit::IsOff(setting)) {
      return Fail(SE_UNAVAILABLE, reason + ", which SE_NVRTC_LIBRARY turns off",
                  error);
    }
    if (!kit::NamedFile(setting).empty()) files = {setting};

    for (const std::string& file : files) {
      const kit::Library library = kit::OpenLibrary(file);
      if (library.handle != nullptr && FindFunctions(library.handle))
        return SE_OK;
      reason.append("; ").append(library.handle != nullptr ? dlerror()
                                                           : library.failure);
      if (library.is_shortage)
        return Fail(SE_RESOURCE_EXHAUSTED, reason, error);
    }
    return Fail(SE_UNAVAILABLE, reason, error);
  }

  SE_Code Compile(const std::string& source, int architecture,
                  std::string& image, SE_Error* error) const {
    // Machine code loads whatever the minor release of libcuda. PTX serves a
    // device that is newer than the compiler.
    const int target = NewestTargetFor(architecture);
    const bool exact = target == architecture;
    const std::string option =
        (exact ? "-arch=sm_" : "-arch=compute_") + std::to_string(target);
    const char* options = option.c_str();

    nvrtcProgram program = nullptr;
    const std::unique_ptr<nvrtcProgram, decltype(DestroyProgram)> owner(
        &program, DestroyProgram);
    nvrtcResult result = CreateProgram(&program, source.c_str(), "module.cu", 0,
                                       nullptr, nullptr);
    if (result == NVRTC_SUCCESS) result = CompileProgram(program, 1, &options);
    if (result == NVRTC_SUCCESS) {
      result = exact ? Fetch(program, GetCUBINSize, GetCUBIN, image)
                     : Fetch(program, GetPTXSize, GetPTX, image);
    }
    if (result == NVRTC_SUCCESS) return SE_OK;

    if (result == NVRTC_ERROR_OUT_OF_MEMORY) throw std::bad_alloc();

    std::string log;
    Fetch(program, GetProgramLogSize, GetProgramLog, log);
    error->native_code = result;
    return Fail(
        result == NVRTC_ERROR_COMPILATION ? SE_INVALID_ARGUMENT : SE_INTERNAL,
        "NVRTC " + option + " gave " + GetErrorString(result) + ": " + log,
        error);
  }

 private:
  bool FindFunctions(void* library) {
#define SE_NVRTC_FIND(name)                                               \
  name = reinterpret_cast<decltype(name)>(dlsym(library, "nvrtc" #name)); \
  if (name == nullptr) return false;
    SE_NVRTC_FUNCTIONS(SE_NVRTC_FIND)
#undef SE_NVRTC_FIND
    return true;
  }

  // For a device older than all targets, its own, for NVRTC to complain of.
  int NewestTargetFor(int architecture) const {
    int count = 0;
    GetNumSupportedArchs(&count);
    std::vector<int> ascending(count);
    GetSupportedArchs(ascending.data());
    int newest = architecture;
    for (const int target : ascending) {
      if (target <= architecture) newest = target;
    }
    return newest;
  }

  static nvrtcResult Fetch(nvrtcProgram program,
                           nvrtcResult (*get_size)(nvrtcProgram, size_t*),
                           nvrtcResult (*get)(nvrtcProgram, char*),
                           std::string& bytes) {
    size_t size = 0;
    const nvrtcResult result = get_size(program, &size);
    if (result != NVRTC_SUCCESS) return result;
    bytes.resize(size);
    return get(program, bytes.data());
  }

#define SE_NVRTC_DECLARE(name) decltype(&nvrtc##name) name = nullptr;
  SE_NVRTC_FUNCTIONS(SE_NVRTC_DECLARE)
#undef SE_NVRTC_DECLARE
};

SE_Code CompileSource(CUdevice device, std::string_view data,
                      std::string& image, SE_Error* error) {
  std::string source;
  SE_CUDA_RETURN_IF_ERROR(CleanText(data, source, error));
  // Unlike libcuda, NVRTC has no error for a call that comes too late.
  const kit::ExitGuard::Call call;
  if (!call.allowed()) {
    return Fail(SE_FAILED_PRECONDITION,
                "the process is exiting, and NVRTC may be gone", error);
  }
  Nvrtc nvrtc;
  SE_CUDA_RETURN_IF_ERROR(nvrtc.Open(error));
  kit::ExitGuard::Arm();  // now that NVRTC's objects exist
  const int architecture =
      10 * Attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
      Attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  return nvrtc.Compile(source, architecture, image, error);
}

}  // namespace

SE_Code MakeImage(CUdevice device, std::string_view format,
                  std::string_view data, std::string& image, SE_Error* error) {
  const std::string_view found = data.starts_with(kCubinMagic)    ? "cubin"
                                 : data.starts_with(kFatbinMagic) ? "fatbin"
                                                                  : "text";
  if (found != (format == "ptx" || format == "cuda" ? "text" : format)) {
    return Fail(SE_INVALID_ARGUMENT,
                "the module is not in the format \"" + std::string(format) +
                    "\": it begins like " + (found == "text" ? "" : "a ") +
                    std::string(found),
                error);
  }
  if (format == "ptx") return CleanText(data, image, error);
  if (format == "cuda") return CompileSource(device, data, image, error);
  SE_CUDA_RETURN_IF_ERROR(format == "cubin" ? CheckCubin(data, error)
                                            : CheckFatbin(data, error));
  image = data;
  return SE_OK;
}

}  // namespace se::cuda
