#include "shared_object.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <system_error>
#include <tuple>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "kit/system_error.h"

namespace se::host {
namespace {

constexpr char kCannotLoad[] = "the shared object cannot be loaded: ";

absl::Status SystemError(const char* doing, int number) {
  return kit::SystemError(doing, number, absl::ErrnoToStatusCode(number));
}

template <typename T>
bool ReadAt(int descriptor, uint64_t offset, T* value) {
  return pread(descriptor, value, sizeof(T), offset) == sizeof(T);
}

// The dynamic loader maps segments without asking whether the file holds them,
// and dies of SIGBUS if it does not.
absl::Status CheckElf(int descriptor, uint64_t size) {
  const auto truncated = [&] {
    return absl::InvalidArgumentError(absl::StrCat(
        "the shared object is truncated: it ends after ", size, " bytes"));
  };
  char magic[SELFMAG];
  if (!ReadAt(descriptor, 0, &magic) ||
      std::memcmp(magic, ELFMAG, SELFMAG) != 0) {
    return absl::InvalidArgumentError(
        "not a shared object: it has no ELF header");
  }
  Elf64_Ehdr header;
  if (!ReadAt(descriptor, 0, &header)) return truncated();
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_type != ET_DYN ||
      header.e_phentsize != sizeof(Elf64_Phdr)) {
    return absl::InvalidArgumentError(
        "not a 64-bit shared object; link it with -shared");
  }
  // For another processor's object, dlopen would say "no such file".
  Dl_info self;
  if (dladdr(reinterpret_cast<void*>(CheckElf), &self) != 0) {
    const auto ours = static_cast<const Elf64_Ehdr*>(self.dli_fbase)->e_machine;
    if (header.e_machine != ours) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the shared object is for another processor: ELF machine ",
          header.e_machine, ", not ", ours));
    }
  }
  for (uint64_t i = 0; i < header.e_phnum; ++i) {
    Elf64_Phdr segment;
    if (!ReadAt(descriptor, header.e_phoff + i * sizeof(segment), &segment)) {
      return truncated();
    }
    if (segment.p_filesz > 0 && (segment.p_offset > size ||
                                 segment.p_filesz > size - segment.p_offset)) {
      return truncated();
    }
  }
  return absl::OkStatus();
}

// A path's separator that spells out `number`, such as "/.//././".
std::string SeparatorFor(uint64_t number) {
  std::string separator = "/";
  for (; number != 0; number /= 2) separator += number % 2 == 0 ? "/" : "./";
  return separator;
}

// An export of the object `handle` itself, or null. `*entry` is null for code
// that is exported under no name, which an indirect function may choose.
void* FindOwnSymbol(void* handle, const char* name, const Elf64_Sym** entry) {
  void* address = dlsym(handle, name);
  if (address == nullptr) {
    dlerror();  // leaves no error of ours for the process to find
    return nullptr;
  }
  Dl_info info;
  void* object = nullptr;
  void* owner = nullptr;
  void* symbol = nullptr;
  if (dlinfo(handle, RTLD_DI_LINKMAP, &object) != 0 ||
      dladdr1(address, &info, &owner, RTLD_DL_LINKMAP) == 0 ||
      owner != object ||
      dladdr1(address, &info, &symbol, RTLD_DL_SYMENT) == 0) {
    return nullptr;
  }
  *entry = static_cast<const Elf64_Sym*>(symbol);
  return address;
}

}  // namespace

void SharedObject::Closer::operator()(void* handle) const { dlclose(handle); }

absl::StatusOr<SharedObject> SharedObject::Load(int descriptor,
                                                const std::string& folder,
                                                const std::string& name) {
  struct stat file = {};
  if (fstat(descriptor, &file) != 0 || !S_ISREG(file.st_mode)) {
    return absl::InvalidArgumentError("not a regular file");
  }
  if (absl::Status status = CheckElf(descriptor, file.st_size); !status.ok()) {
    return status;
  }

  // Once the loader has failed to open its cache of libraries, it never tries
  // again.
  if (const kit::Limit limit = kit::DescriptorShortage(1)) {
    return absl::ResourceExhaustedError(
        absl::StrCat(kCannotLoad, limit.text()));
  }

  // Given a path that it knows, dlopen returns the old object, even if another
  // file is there by now. Then the path is spelled in a way of this file's own.
  std::string path = folder + "/" + name;
  if (void* known = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
    dlclose(known);
    path = folder + SeparatorFor(file.st_ino) + name;
  }
  if (void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    return SharedObject(handle);
  }
  const std::string reason(
      absl::StripPrefix(absl::NullSafeStringView(dlerror()), path + ": "));
  const kit::Limit limit = kit::LimitBehindDlerror(reason.c_str());
  return absl::Status(
      limit ? absl::StatusCode::kResourceExhausted
            : absl::StatusCode::kInvalidArgument,
      absl::StrCat(kCannotLoad, reason, limit.separator(), limit.text()));
}

absl::StatusOr<SharedObject> SharedObject::Open(const std::string& path) {
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(path, error);
  if (error) return SystemError("cannot open the file", error.value());
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = open(real.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return SystemError("cannot open the file", errno);
  const absl::Cleanup closer = [&] { close(descriptor); };
  return Load(descriptor, real.parent_path(), real.filename());
}

absl::StatusOr<SharedObject> SharedObject::FromBytes(absl::string_view bytes) {
  // Writing past this limit would end the process, with SIGXFSZ.
  if (bytes.size() > kit::SoftLimit(RLIMIT_FSIZE)) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot make a memory file of ", bytes.size(),
                     " bytes: ", kit::LimitOn(RLIMIT_FSIZE).text()));
  }
  const int descriptor = memfd_create("se-module", MFD_CLOEXEC);
  if (descriptor < 0) return SystemError("cannot make a memory file", errno);
  const absl::Cleanup closer = [&] { close(descriptor); };
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno != EINTR) {
      return SystemError("cannot fill a memory file", errno);
    }
  }
  // By the process's number: to a debugger, "self" would mean the debugger.
  std::error_code error;
  const std::string folder = std::filesystem::canonical("/proc/self/fd", error);
  if (error) return SystemError("cannot reach /proc/self/fd", error.value());
  return Load(descriptor, folder, absl::StrCat(descriptor));
}

void* SharedObject::FindFunction(const char* name) const {
  const Elf64_Sym* entry = nullptr;
  void* address = FindOwnSymbol(handle_.get(), name, &entry);
  if (entry == nullptr) return address;
  const int type = ELF64_ST_TYPE(entry->st_info);
  return type == STT_FUNC || type == STT_GNU_IFUNC ? address : nullptr;
}

absl::Span<const std::byte> SharedObject::FindData(const char* name) const {
  const Elf64_Sym* entry = nullptr;
  const void* address = FindOwnSymbol(handle_.get(), name, &entry);
  if (entry == nullptr || ELF64_ST_TYPE(entry->st_info) != STT_OBJECT) {
    return {};
  }
  return {static_cast<const std::byte*>(address), entry->st_size};
}

void SharedObject::KeepLoaded() { std::ignore = handle_.release(); }

}  // namespace se::host
