#include "impl/base/cores.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "impl/base/process.h"

namespace se::impl {
namespace {

constexpr uint32_t kNoQuota = UINT32_MAX;

// Where a hierarchy of cgroups, or a part of it, can be seen.
struct Mount {
  bool is_version_2;
  std::string group;  // the cgroup that `folder` shows
  std::string folder;
};

std::vector<std::string> ReadLines(const std::string& path) {
  std::vector<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

std::string ReadFirstLine(const std::string& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

bool ListsCpu(const std::string& controllers) {
  return absl::StrContains("," + controllers + ",", ",cpu,");
}

// A line of mountinfo, if it mounts a hierarchy that can hold CPU quotas:
//   id parent device group folder options... - type source controllers
std::optional<Mount> ParseMount(const std::string& line) {
  const std::vector<std::string> fields = absl::StrSplit(line, ' ');
  if (fields.size() < 10) return std::nullopt;
  const std::string& type = fields[fields.size() - 3];
  Mount mount{type == "cgroup2", {}, {}};
  if (!mount.is_version_2 && !(type == "cgroup" && ListsCpu(fields.back()))) {
    return std::nullopt;
  }
  if (!absl::CUnescape(fields[3], &mount.group) ||
      !absl::CUnescape(fields[4], &mount.folder)) {
    return std::nullopt;
  }
  if (mount.group == "/") mount.group.clear();
  return mount;
}

// The process's cgroup below the mount's folder: "/a/b", or "" for the folder
// itself, which is also the best guess if the cgroup lies outside it.
std::string GroupBelow(const Mount& mount,
                       const std::vector<std::string>& memberships) {
  for (const std::string& line : memberships) {
    // hierarchy:controllers:group
    const std::vector<std::string> fields =
        absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    if (mount.is_version_2 ? fields[0] != "0" : !ListsCpu(fields[1])) continue;
    const std::string& group = fields[2];
    if (absl::StartsWith(group, mount.group + "/") &&
        !absl::StrContains(group + "/", "/../")) {
      return group.substr(mount.group.size());
    }
  }
  return "";
}

uint32_t QuotaIn(const std::string& folder, bool is_version_2) {
  std::pair<std::string, std::string> words;
  if (is_version_2) {
    words = absl::StrSplit(ReadFirstLine(folder + "/cpu.max"), ' ');
  } else {
    words = {ReadFirstLine(folder + "/cpu.cfs_quota_us"),
             ReadFirstLine(folder + "/cpu.cfs_period_us")};
  }
  // "max" and "-1", which mean no quota, do not parse.
  uint64_t quota = 0;
  uint64_t period = 0;
  if (!absl::SimpleAtoi(words.first, &quota) ||
      !absl::SimpleAtoi(words.second, &period) || quota == 0 || period == 0) {
    return kNoQuota;
  }
  return std::min<uint64_t>((quota - 1) / period + 1, kNoQuota);
}

// Of the main thread: the caller may be one that was pinned to a single core.
uint32_t CoresInAffinityMask() {
  std::vector<cpu_set_t> mask(16);  // more cores than Linux can be built for
  const size_t bytes = mask.size() * sizeof(cpu_set_t);
  if (sched_getaffinity(getpid(), bytes, mask.data()) == 0) {
    return CPU_COUNT_S(bytes, mask.data());
  }
  return std::max(sysconf(_SC_NPROCESSORS_ONLN), 1L);
}

}  // namespace

std::optional<uint32_t> CgroupCoreQuota(const std::string& root) {
  const std::vector<std::string> memberships =
      ReadLines(root + "/proc/self/cgroup");
  uint32_t cores = kNoQuota;
  for (const std::string& line : ReadLines(root + "/proc/self/mountinfo")) {
    const std::optional<Mount> mount = ParseMount(line);
    if (!mount) continue;
    for (std::string group = GroupBelow(*mount, memberships);;
         group.resize(group.rfind('/'))) {
      cores = std::min(
          cores, QuotaIn(root + mount->folder + group, mount->is_version_2));
      if (group.empty()) break;
    }
  }
  if (cores == kNoQuota) return std::nullopt;
  return cores;
}

uint32_t CountCores() {
  struct Cores {
    uint32_t count =
        std::min(CoresInAffinityMask(), CgroupCoreQuota("").value_or(kNoQuota));
  };
  return PerProcess<Cores>().count;
}

}  // namespace se::impl
