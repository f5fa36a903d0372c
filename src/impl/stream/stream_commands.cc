// The part of Stream that submits command buffers.
#include <memory>
#include <utility>

#include "impl/base/status.h"
#include "impl/stream/stream.h"
#include "impl/sync/wait.h"

namespace se::impl {
namespace {

struct BindingsTail {
  void operator()(CommandsOp& op, std::byte* tail) const {
    auto* kept = reinterpret_cast<Location*>(tail);
    std::uninitialized_copy(locations.begin(), locations.end(), kept);
    op.bindings = {kept, locations.size()};
  }

  absl::Span<const Location> locations;
  size_t size = Op::Aligned(locations.size() * sizeof(Location));
};

absl::Status SubmitStretch(Queue::Batch& batch, OpRequest& request,
                           CommandBuffer& commands, Stretch& stretch,
                           const CommandBuffer::Bindings& bindings,
                           bool observed) {
  request.held = &stretch.held();
  // Only the race detector needs all the ranges, and there may be many.
  for (const Touch& range :
       observed ? stretch.slot_ranges() : stretch.chief_slot_ranges()) {
    const BufferRef& buffer = bindings.buffers[range.slot];
    request.accesses.push_back(
        {buffer.Slice(buffer.slice().offset + range.offset, range.size),
         range.access});
  }
  return batch.Submit(request, stretch.MakeOp(commands, bindings.scalars),
                      BindingsTail{bindings.locations});
}

}  // namespace

absl::Status Stream::Submit(OpRequest& request, CommandBuffer& commands,
                            absl::Span<const SE_DeviceMemoryBase> slices) {
  if (&commands.device() != &queue_->device()) {
    return Invalid("the command buffer was recorded for ",
                   commands.device().name(), ", but the stream is on ",
                   queue_->device().name());
  }
  CommandBuffer::Bindings bindings;
  SE_RETURN_IF_ERROR(commands.Bind(slices, bindings));
  if (request.label.empty()) request.label = commands.label();

  std::deque<Stretch>& stretches = commands.stretches();
  // What runs on the host learns of foreign work only through a marker.
  if (!stretches.front().queueable()) queue_->EndOfWork();
  const bool observed = static_cast<bool>(context_->observer());
  bool is_begun = false;
  absl::Status status = CatchAll([&] {
    Queue::Batch batch(*queue_);
    for (size_t i = 0; i + 1 < stretches.size(); ++i) {
      OpRequest part;
      part.label = request.label;
      // The request holds these too, so dropping them under the lock is safe.
      for (const BufferAccess& use : request.accesses) {
        const SE_DeviceMemoryBase& slice = use.buffer.slice();
        part.accesses.push_back(
            {use.buffer.Slice(slice.offset, slice.size), use.access});
      }
      SE_RETURN_IF_ERROR(SubmitStretch(batch, part, commands, stretches[i],
                                       bindings, observed));
      is_begun = true;
    }
    return SubmitStretch(batch, request, commands, stretches.back(), bindings,
                         observed);
  });
  if (!status.ok() && is_begun) {
    // What is enqueued may still use all that the destructor guards.
    IfMemoryAllows([&] { queue_->Abort(status); });
    WaitUntilReached(tail(), Deadline(SE_WAIT_FOREVER)).IgnoreError();
  }
  return status;
}

}  // namespace se::impl
