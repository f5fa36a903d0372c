// The race detector's work inside one command buffer.
#ifndef SE_IMPL_COMMANDS_CONFLICTS_H_
#define SE_IMPL_COMMANDS_CONFLICTS_H_

#include "absl/types/span.h"
#include "impl/commands/command.h"
#include "impl/sync/reporter.h"

namespace se::impl {

struct Recording {
  absl::Span<const Command> commands;
  absl::Span<const BufferRef> buffers;
  // With these, only the conflicts that they bring about count.
  absl::Span<const BufferRef> bindings = {};
};

// Reports each command that touches bytes which an earlier one also does, with
// a write among the two and no path of dependencies between them. Says whether
// there was one. Hold no lock.
bool ReportConflicts(const Recording& recording, Reporter& reporter);

}  // namespace se::impl

#endif  // SE_IMPL_COMMANDS_CONFLICTS_H_
