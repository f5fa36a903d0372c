#include "impl/commands/conflicts.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace se::impl {
namespace {

// Bounds the time for each command; see docs/limits.md.
constexpr uint32_t kCommandsSearched = 4096;

// The buffer that a touch means, and its offset there.
std::pair<const BufferRef&, uint64_t> Resolve(const Recording& recording,
                                              const Touch& touch) {
  if (touch.slot == kNoSlot || recording.bindings.empty()) {
    return {recording.buffers[touch.buffer], touch.offset};
  }
  const BufferRef& bound = recording.bindings[touch.slot];
  return {bound, bound.slice().offset + touch.offset};
}

bool ReportIfInConflict(const Recording& recording, uint32_t earlier,
                        uint32_t later, Reporter& reporter) {
  const absl::Span<const Command> commands = recording.commands;
  for (const Touch& a : commands[earlier].touches) {
    for (const Touch& b : commands[later].touches) {
      if ((a.buffer == b.buffer) != recording.bindings.empty()) continue;
      const auto [buffer, a_offset] = Resolve(recording, a);
      const auto [other, b_offset] = Resolve(recording, b);
      const uint64_t begin = std::max(a_offset, b_offset);
      const uint64_t end = std::min(a_offset + a.size, b_offset + b.size);
      const bool a_writes = a.access != SE_ACCESS_READ;
      const bool b_writes = b.access != SE_ACCESS_READ;
      if (buffer.slice().opaque != other.slice().opaque || begin >= end ||
          !(a_writes || b_writes)) {
        continue;
      }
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

bool ReportConflicts(const Recording& recording, Reporter& reporter) {
  const absl::Span<const Command> commands = recording.commands;
  // A command that follows all before it ends the search for those that follow
  // it, so a plain sequence takes one step for each.
  std::vector<bool> follows_all(commands.size());
  std::vector<uint32_t> awaited_by(commands.size());
  bool found = false;
  for (uint32_t later = 0; later < commands.size(); ++later) {
    const auto await_those_before = [&](uint32_t command) {
      for (const uint32_t number : commands[command].after) {
        awaited_by[number] = later;
      }
    };
    await_those_before(later);
    const uint32_t oldest = later - std::min(later, kCommandsSearched);
    bool all = true;
    for (uint32_t earlier = later; earlier-- > oldest;) {
      if (awaited_by[earlier] != later) {
        all = false;
        if (ReportIfInConflict(recording, earlier, later, reporter)) {
          found = true;
          break;
        }
      } else if (follows_all[earlier]) {
        break;
      } else {
        await_those_before(earlier);
      }
    }
    follows_all[later] = all;
  }
  return found;
}

}  // namespace se::impl
