#include "machine.h"

#include <unistd.h>

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "se_c_api.h"

namespace se::host {
namespace {

// From the start of a file of "key: value" lines; empty if there is none.
std::string ReadField(kit::KernelFiles& files, const char* path,
                      absl::string_view key) {
  const std::string text = files.Read(path, /*enough=*/1024);
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::pair<absl::string_view, absl::string_view> field =
        absl::StrSplit(line, absl::MaxSplits(':', 1));
    if (absl::StripAsciiWhitespace(field.first) == key) {
      return std::string(absl::StripAsciiWhitespace(field.second));
    }
  }
  return "";
}

uint64_t BytesIn(int page_count_name) {
  return static_cast<uint64_t>(sysconf(page_count_name)) * getpagesize();
}

}  // namespace

std::string ProcessorName(kit::KernelFiles& files) {
  const std::string name = ReadField(files, "/proc/cpuinfo", "model name");
  return name.empty() ? "Host processor" : name;
}

uint32_t NumaNode(kit::KernelFiles& files) {
  const std::string nodes = files.Read("/sys/devices/system/node/online");
  uint32_t node = 0;
  return absl::SimpleAtoi(nodes, &node) ? SE_NUMA_NODE(node) : 0;
}

uint64_t TotalMemory() { return BytesIn(_SC_PHYS_PAGES); }

uint64_t AvailableMemory(kit::KernelFiles& files) {
  // Unlike the count of free pages, this includes caches that can be dropped.
  const std::string field = ReadField(files, "/proc/meminfo", "MemAvailable");
  uint64_t kibibytes = 0;
  return absl::SimpleAtoi(absl::StripSuffix(field, "kB"), &kibibytes)
             ? kibibytes * 1024
             : BytesIn(_SC_AVPHYS_PAGES);
}

}  // namespace se::host
