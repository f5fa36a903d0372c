#include "impl/sync/teardown.h"

#include <array>
#include <memory>

#include "absl/cleanup/cleanup.h"
#include "impl/sync/wait.h"

namespace se::impl {

absl::Status AwaitTeardown(const Device& device, const Deadline& deadline) {
  if (Reaper::IsThisThread()) return absl::OkStatus();
  // Teardown cascades a few levels deep; the bound keeps other threads' steady
  // releases from holding this up for ever.
  constexpr int kDeepestCascade = 16;
  const std::array<Reaper*, 2> reapers = {&device.reaper(),
                                          &Reaper::OfDestructors()};
  std::array<uint64_t, 2> awaited = {};
  bool has_grown = true;
  for (int round = 0; round < kDeepestCascade && has_grown; ++round) {
    has_grown = false;
    for (size_t i = 0; i < reapers.size(); ++i) {
      Reaper& reaper = *reapers[i];
      const Reaper::Numbers posted = reaper.Posted();
      const uint64_t last = round == 0 ? posted.last : posted.last_follow_up;
      if (last <= awaited[i]) continue;
      awaited[i] = last;
      has_grown = true;
      const auto done = [&] { return reaper.done_count() >= last; };
      if (done()) continue;
      reaper.Hurry();
      SE_RETURN_IF_ERROR(WaitUntil(done, deadline, [] {
        return "the work has finished, but destructors or teardown still ran";
      }));
    }
  }
  return absl::OkStatus();
}

Destructor::Call* Destructor::NewCall(SE_DestructorFn function, void* data) {
  absl::Cleanup refuse = [&] { IgnoreFailure([&] { function(data); }); };
  auto call = std::make_unique<Call>();
  std::move(refuse).Cancel();
  call->function = function;
  call->data = data;
  return call.release();
}

void Destructor::Call::RunAndDelete() {
  const std::unique_ptr<Call> self(this);
  const auto call = [this] { function(data); };
  client ? client->Notify(call) : IgnoreFailure(call);
}

void Destructor::Run() {
  call_->client ? Reaper::OfDestructors().Post(call_->chore)
                : call_->RunAndDelete();
}

}  // namespace se::impl
