#include "impl/commands/conflicts.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"

namespace se::impl {
namespace {

bool ReportIfInConflict(absl::Span<const Command> commands, uint32_t earlier,
                        uint32_t later, absl::Span<const BufferRef> buffers,
                        Reporter& reporter) {
  for (const Touch& a : commands[earlier].touches) {
    for (const Touch& b : commands[later].touches) {
      const uint64_t begin = std::max(a.offset, b.offset);
      const uint64_t end = std::min(a.offset + a.size, b.offset + b.size);
      const bool a_writes = a.access != SE_ACCESS_READ;
      const bool b_writes = b.access != SE_ACCESS_READ;
      if (a.buffer != b.buffer || begin >= end || !(a_writes || b_writes)) {
        continue;
      }
      const BufferRef& buffer = buffers[a.buffer];
      const std::string label = buffer.label();
      const std::string message = absl::StrCat(
          "nothing orders two accesses to bytes [", begin, ", ", end, ") of ",
          buffer.Describe(), "\n  first:  ", a_writes ? "written" : "read",
          " by ", commands[earlier].Describe(earlier),
          "\n  second: ", b_writes ? "written" : "read", " by ",
          commands[later].Describe(later), "\n  fix:    list command ", earlier,
          " in the `after` of command ", later);
      reporter.Report(
          {.struct_size = sizeof(SE_Report),
           .key = a_writes && b_writes ? "race-write-write" : "race-read-write",
           .message = message.c_str(),
           .label = label.c_str(),
           .buffer_size = buffer.buffer_size(),
           .offset = static_cast<int64_t>(begin),
           .size = end - begin});
      return true;
    }
  }
  return false;
}

}  // namespace

void ReportConflicts(absl::Span<const Command> commands,
                     absl::Span<const BufferRef> buffers, Reporter& reporter) {
  // A command that follows all before it ends the search for those that follow
  // it, so a plain sequence takes linear time.
  std::vector<bool> follows_all(commands.size());
  std::vector<uint32_t> awaited_by(commands.size());
  for (uint32_t later = 0; later < commands.size(); ++later) {
    for (const uint32_t number : commands[later].after)
      awaited_by[number] = later;
    bool all = true;
    for (uint32_t earlier = later; earlier-- > 0;) {
      if (awaited_by[earlier] != later) {
        all = false;
        if (ReportIfInConflict(commands, earlier, later, buffers, reporter))
          break;
      } else if (follows_all[earlier]) {
        break;
      } else {
        for (const uint32_t number : commands[earlier].after) {
          awaited_by[number] = later;
        }
      }
    }
    follows_all[later] = all;
  }
}

}  // namespace se::impl
