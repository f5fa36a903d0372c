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
  // Only the first stretch waits at the bound, so that no other is refused.
  Queue::Bound bound = Queue::Bound::kObey;
  for (Stretch& stretch : stretches) {
    const absl::Status status = CatchAll([&] {
      if (&stretch == &stretches.back()) {
        return SubmitStretch(request, commands, stretch, bindings, bound);
      }
      OpRequest part;
      part.label = request.label;
      for (const BufferAccess& use : request.accesses) {
        const SE_DeviceMemoryBase& slice = use.buffer.slice();
        part.accesses.push_back(
            {use.buffer.Slice(slice.offset, slice.size), use.access});
      }
      return SubmitStretch(part, commands, stretch, bindings, bound);
    });
    if (!status.ok()) {
      if (bound == Queue::Bound::kObey) return status;
      // What is enqueued may still use all that the destructor guards.
      IfMemoryAllows([&] { queue_->Abort(status); });
      WaitUntilReached(tail(), Deadline(SE_WAIT_FOREVER)).IgnoreError();
      return status;
    }
    bound = Queue::Bound::kIgnore;
  }
  return absl::OkStatus();
}

absl::Status Stream::SubmitStretch(OpRequest& request, CommandBuffer& commands,
                                   Stretch& stretch,
                                   const CommandBuffer::Bindings& bindings,
                                   Queue::Bound bound) {
  request.held = &stretch.held();
  if (context_->observer()) {
    for (const Touch& range : stretch.slot_ranges()) {
      const BufferRef& buffer = bindings.buffers[range.slot];
      request.accesses.push_back(
          {buffer.Slice(buffer.slice().offset + range.offset, range.size),
           range.access});
    }
  } else {
    // Only the race detector needs the ranges, and there may be many.
    for (const BufferRef& buffer : bindings.buffers) {
      request.accesses.push_back({buffer.Slice(0, 0), SE_ACCESS_READ_WRITE});
    }
  }
  // What runs on the host learns of foreign work only through a marker.
  if (!stretch.queueable()) queue_->EndOfWork();
  return queue_->Submit(request, stretch.MakeOp(commands, bindings.scalars),
                        nullptr, bound, BindingsTail{bindings.locations});
}

}  // namespace se::impl
