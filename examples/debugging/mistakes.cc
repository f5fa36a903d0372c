// Four mistakes, for docs/debugging.md to find.
//
//   SE_CHECK=races mistakes race
//   SE_CHECK=guards mistakes overrun
//   mistakes hang
//   SE_MEMORY_LIMIT=8M mistakes hoard

#include <future>
#include <iostream>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "se_cpp/se.h"

namespace {

// One stream fills a buffer and another reads it, with no wait between them.
absl::Status Race(const se::Runtime& /*runtime*/, const se::Executor& device) {
  SE_ASSIGN_OR_RETURN(auto compute, device.CreateStream({.name = "compute"}));
  SE_ASSIGN_OR_RETURN(auto output, device.CreateStream({.name = "output"}));
  SE_ASSIGN_OR_RETURN(auto sums, device.Allocate<int>(256, {.label = "sums"}));

  std::promise<void> filled;
  std::vector<int> host(256);
  SE_RETURN_IF_ERROR(compute.Fill(sums, 0, {.label = "clear"}));
  // Lucky timing, which hides the race from a test of the result.
  SE_RETURN_IF_ERROR(compute.EnqueueHostFunction([&] { filled.set_value(); }));
  filled.get_future().wait();
  SE_RETURN_IF_ERROR(
      output.CopyToHost(absl::MakeSpan(host), sums, {.label = "download"}));
  return device.SynchronizeAll();
}

// A loop runs one element too far.
absl::Status Overrun(const se::Runtime& /*runtime*/,
                     const se::Executor& device) {
  SE_ASSIGN_OR_RETURN(auto stream, device.CreateStream());
  SE_ASSIGN_OR_RETURN(auto row,
                      device.AllocatePinned<int>(100, {.label = "row"}));
  const auto number = [cells = row.span().data()] {
    for (int i = 0; i <= 100; ++i) cells[i] = i;
  };
  SE_RETURN_IF_ERROR(
      stream.EnqueueHostFunction(number, {.uses = {se::Writes(row)}}));
  SE_RETURN_IF_ERROR(stream.Synchronize());
  return device.pinned_allocator().Check().status();
}

// An execution waits for a stream that waits for input, which never comes.
absl::Status Hang(const se::Runtime& runtime, const se::Executor& device) {
  SE_ASSIGN_OR_RETURN(auto input, device.CreateStream({.name = "input"}));
  SE_ASSIGN_OR_RETURN(auto pool, device.CreateStreamPool({.name = "train"}));
  SE_ASSIGN_OR_RETURN(auto train, pool.Borrow());
  SE_ASSIGN_OR_RETURN(auto tracker, runtime.CreateTracker());

  std::promise<void> batch;
  SE_RETURN_IF_ERROR(input.EnqueueHostFunction(
      [arrival = batch.get_future()] { arrival.wait(); },
      {.label = "read batch"}));
  SE_RETURN_IF_ERROR(train.WaitStream(input, {.label = "batch ready"}));
  SE_RETURN_IF_ERROR(train.EnqueueHostFunction([] {}, {.label = "update"}));
  SE_ASSIGN_OR_RETURN(const uint64_t id,
                      tracker.Register({&train}, {.label = "step"}));

  SE_ASSIGN_OR_RETURN(auto step, tracker.Resolve(id));
  absl::Status outcome = step.BlockUntilDone(absl::Seconds(1));
  SE_ASSIGN_OR_RETURN(const std::string list, tracker.List());
  std::cerr << list << "\n";
  return outcome;
}

// Each step's buffer is kept, though only the last one is needed.
absl::Status Hoard(const se::Runtime& /*runtime*/, const se::Executor& device) {
  SE_ASSIGN_OR_RETURN(auto weights,
                      device.Allocate<char>(2 << 20, {.label = "weights"}));
  std::vector<se::DeviceMemory<char>> history;
  for (int step = 0; step < 10; ++step) {
    SE_ASSIGN_OR_RETURN(
        auto state, device.Allocate<char>(2 << 20, {.label = "activations"}));
    history.push_back(std::move(state));
  }
  return absl::OkStatus();
}

absl::Status Run(const std::string& name) {
  const std::map<std::string, decltype(&Race)> mistakes = {
      {"race", Race}, {"overrun", Overrun}, {"hang", Hang}, {"hoard", Hoard}};
  if (!mistakes.contains(name)) {
    return absl::InvalidArgumentError(
        "usage: mistakes race|overrun|hang|hoard");
  }
  SE_ASSIGN_OR_RETURN(se::Runtime runtime, se::Runtime::Load());
  SE_ASSIGN_OR_RETURN(se::Executor device, runtime.Open());
  return mistakes.at(name)(runtime, device);
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = Run(argc == 2 ? argv[1] : "");
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
