#include "impl/op/op.h"

namespace se::impl {

OpView Op::View(const StreamIdentity& stream, uint64_t sequence) {
  OpView view{
      .stream = stream,
      .point = {stream.origin.timeline, sequence},
      .kind = kind_,
      .label = {reinterpret_cast<const char*>(At(label_offset_)), label_size_},
      .kernel = {},
      .bytes = 0,
      .awaited = {}};
  if (kind_ == OpKind::kCopy) view.bytes = As<CopyOp>().size;
  if (kind_ == OpKind::kFill) view.bytes = As<FillOp>().size;
  if (kind_ == OpKind::kLaunch) view.kernel = As<LaunchOp>().name;
  if (kind_ == OpKind::kWait) view.awaited = As<WaitOp>().point;
  if (kind_ == OpKind::kCommands) {
    const auto& commands = As<CommandsOp>();
    view.bytes = commands.bytes;
    view.commands = commands.count;
    view.computes = commands.computes;
  }
  return view;
}

// Members are emptied, not destroyed, as View may be reading their neighbours.
void Op::ReleasePayload() {
  if (kind_ == OpKind::kLaunch) As<LaunchOp>().kernel = nullptr;
  if (kind_ == OpKind::kWait) As<WaitOp>().record = {};
  if (kind_ == OpKind::kSection) As<SectionOp>().outcome = absl::OkStatus();
  if (kind_ == OpKind::kMarker) As<MarkerOp>().marker = nullptr;
  if (kind_ == OpKind::kCommands) {
    As<CommandsOp>().scalars = nullptr;
    As<CommandsOp>().owner = nullptr;
  }
}

}  // namespace se::impl
