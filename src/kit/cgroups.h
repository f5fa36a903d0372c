// Where the process's control groups are.
#ifndef SE_KIT_CGROUPS_H_
#define SE_KIT_CGROUPS_H_

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "kit/kernel_files.h"

namespace se::kit {

struct Cgroup {
  std::string folder;
  bool is_version_2;
};

namespace cgroups_internal {

// Into `most` parts at most.
inline std::vector<std::string_view> Split(std::string_view text,
                                           char separator,
                                           size_t most = SIZE_MAX) {
  std::vector<std::string_view> parts;
  for (size_t end = text.find(separator);
       end != text.npos && parts.size() + 1 < most;
       end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

inline bool Lists(std::string_view controllers, std::string_view controller) {
  return std::ranges::count(Split(controllers, ','), controller) != 0;
}

// mountinfo writes a space as \040.
inline std::string Unescape(std::string_view field) {
  std::string path(field);
  for (size_t at = path.find('\\'); at != path.npos;
       at = path.find('\\', at + 1)) {
    const auto code = std::strtol(path.substr(at + 1, 3).c_str(), nullptr, 8);
    path.replace(at, 4, 1, static_cast<char>(code));
  }
  return path;
}

// The process's group below the one that a mount shows: "/a/b", or "" for that
// one itself, which is also the best guess if the group lies outside it.
inline std::string GroupBelow(std::string shown, std::string_view memberships,
                              bool is_version_2, std::string_view controller) {
  if (shown == "/") shown.clear();
  for (const std::string_view line : Split(memberships, '\n')) {
    // hierarchy:controllers:group
    const auto fields = Split(line, ':', 3);
    if (fields.size() != 3) continue;
    if (is_version_2 ? fields[0] != "0" : !Lists(fields[1], controller)) {
      continue;
    }
    const std::string group(fields[2]);
    if (group.starts_with(shown + "/") &&
        (group + "/").find("/../") == group.npos) {
      return group.substr(shown.size());
    }
  }
  return "";
}

}  // namespace cgroups_internal

// The process's groups (version 1 or 2) that may have `controller`, with their
// ancestors. `root` goes before every path: /proc/self/cgroup,
// /proc/self/mountinfo and the mounts that it lists.
inline std::vector<Cgroup> ListCgroups(KernelFiles& files,
                                       std::string_view controller,
                                       const std::string& root = "") {
  namespace internal = cgroups_internal;
  const std::string memberships = files.Read(root + "/proc/self/cgroup");
  const std::string mounts = files.Read(root + "/proc/self/mountinfo");
  std::vector<Cgroup> groups;
  for (const std::string_view line : internal::Split(mounts, '\n')) {
    // id parent device group folder options... - type source controllers
    const auto fields = internal::Split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    const bool is_version_2 = type == "cgroup2";
    if (!is_version_2 &&
        !(type == "cgroup" && internal::Lists(fields.back(), controller))) {
      continue;
    }
    const std::string mount = root + internal::Unescape(fields[4]);
    for (std::string group =
             internal::GroupBelow(internal::Unescape(fields[3]), memberships,
                                  is_version_2, controller);
         ; group.resize(group.rfind('/'))) {
      groups.push_back({mount + group, is_version_2});
      if (group.empty()) break;
    }
  }
  return groups;
}

// The cores of the process's cpuset, or `online` if there is none to be seen.
inline int64_t CoresInCpuset(int64_t online, const std::string& root = "") {
  KernelFiles files;
  int64_t least = online;
  for (const Cgroup& group : ListCgroups(files, "cpuset", root)) {
    // Such as "0-3,8".
    const std::string list = files.Read(
        group.folder + (group.is_version_2 ? "/cpuset.cpus.effective"
                                           : "/cpuset.effective_cpus"));
    int64_t cores = 0;
    for (const std::string_view part : cgroups_internal::Split(list, ',')) {
      int first = 0;
      int last = 0;
      const int numbers =
          std::sscanf(std::string(part).c_str(), "%d-%d", &first, &last);
      if (numbers > 0) cores += numbers == 2 ? last - first + 1 : 1;
    }
    if (cores > 0) least = std::min(least, cores);
  }
  return least;
}

}  // namespace se::kit

#endif  // SE_KIT_CGROUPS_H_
