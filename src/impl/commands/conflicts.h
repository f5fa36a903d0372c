// The race detector's work inside one command buffer.
#ifndef SE_IMPL_COMMANDS_CONFLICTS_H_
#define SE_IMPL_COMMANDS_CONFLICTS_H_

#include "absl/types/span.h"
#include "impl/commands/command.h"
#include "impl/sync/reporter.h"

namespace se::impl {

// Reports each command that touches bytes which an earlier one also does, with
// a write among the two and no path of dependencies between them. Hold no lock.
void ReportConflicts(absl::Span<const Command> commands,
                     absl::Span<const BufferRef> buffers, Reporter& reporter);

}  // namespace se::impl

#endif  // SE_IMPL_COMMANDS_CONFLICTS_H_
