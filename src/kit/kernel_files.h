// Reading what Linux says in /proc and /sys.
#ifndef SE_KIT_KERNEL_FILES_H_
#define SE_KIT_KERNEL_FILES_H_

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <memory>
#include <string>

#include "kit/shortage.h"

namespace se::kit {

// A file that is missing or forbidden reads as empty, which is a fact about the
// machine. So does one that a shortage keeps shut, which is none: look at
// shortage() before believing the result.
class KernelFiles {
 public:
  // All of it, or at least `enough` bytes.
  std::string Read(const std::string& path, size_t enough = SIZE_MAX) {
    std::string text;
    int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    ssize_t size = file;
    if (file >= 0) {
      const auto shut = [](const int* opened) { close(*opened); };
      const std::unique_ptr<int, decltype(shut)> closer(&file);
      char part[4096];
      while (text.size() < enough &&
             (size = read(file, part, sizeof(part))) > 0) {
        text.append(part, size);
      }
    }
    if (size < 0 && IsShortage(errno)) shortage_ = errno;
    return text;
  }

  // The errno of a read that met one, or 0.
  int shortage() const { return shortage_; }

 private:
  int shortage_ = 0;
};

}  // namespace se::kit

#endif  // SE_KIT_KERNEL_FILES_H_
