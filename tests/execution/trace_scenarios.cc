// Usage: trace_scenarios NAME [ARGUMENT...]
//
// The programs whose timelines trace_test.py reads. The settings SE_TRACE and
// SE_DEVICE (host or mock) say where the timeline goes and what it shows.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "drivers/mock_driver.h"
#include "se_cpp/se.h"

namespace {

using Arguments = std::vector<const char*>;

// Runs one labelled host function to its end.
absl::Status Mark(const se::Executor& executor, const char* label) {
  SE_ASSIGN_OR_RETURN(se::Stream stream, executor.CreateStream());
  SE_RETURN_IF_ERROR(stream.EnqueueHostFunction([] {}, {.label = label}));
  return stream.Synchronize();
}

// An execution of two streams of two executors, with one wait that is enqueued
// before its event is complete and one after.
absl::Status Pipeline(const se::Runtime& runtime, const Arguments& /*unused*/) {
  SE_ASSIGN_OR_RETURN(se::Executor executor,
                      runtime.Open({.device_allocator = {.name = "arena"}}));
  SE_ASSIGN_OR_RETURN(se::Executor other, runtime.Open());
  SE_ASSIGN_OR_RETURN(auto ups, executor.CreateStreamPool({.name = "up"}));
  SE_ASSIGN_OR_RETURN(auto downs, other.CreateStreamPool({.name = "down"}));
  SE_ASSIGN_OR_RETURN(se::Stream up, ups.Borrow());
  SE_ASSIGN_OR_RETURN(se::Stream down, downs.Borrow());
  SE_ASSIGN_OR_RETURN(se::Event event, executor.CreateEvent());
  SE_ASSIGN_OR_RETURN(auto x, executor.Allocate<char>(4096));
  SE_ASSIGN_OR_RETURN(auto y, executor.Allocate<char>(4096));

  SE_RETURN_IF_ERROR(up.Fill(x, 1, {.label = "early"}));
  SE_RETURN_IF_ERROR(up.RecordEvent(event));
  SE_RETURN_IF_ERROR(event.Synchronize());
  SE_RETURN_IF_ERROR(down.WaitEvent(event, {.label = "for early"}));

  std::atomic<bool> open{false};
  SE_RETURN_IF_ERROR(up.EnqueueHostFunction([&] { open.wait(false); }));
  SE_RETURN_IF_ERROR(up.Fill(x, 2, {.label = "late"}));
  SE_RETURN_IF_ERROR(down.WaitStream(up, {.label = "for late"}));
  SE_RETURN_IF_ERROR(down.Copy(y, x, {.label = "move"}));

  SE_ASSIGN_OR_RETURN(se::ExecutionTracker tracker, runtime.CreateTracker());
  SE_ASSIGN_OR_RETURN(const uint64_t id,
                      tracker.Register({&up, &down}, {.label = "step"}));
  SE_ASSIGN_OR_RETURN(se::Execution execution, tracker.Resolve(id));
  open = true;
  open.notify_all();
  return execution.BlockUntilDone();
}

absl::Status Failure(const se::Runtime& runtime, const Arguments& /*unused*/) {
  SE_ASSIGN_OR_RETURN(se::Executor executor, runtime.Open());
  SE_ASSIGN_OR_RETURN(se::Stream stream, executor.CreateStream());
  SE_RETURN_IF_ERROR(stream.EnqueueHostFunction(
      [] { return absl::DataLossError("torn"); }, {.label = "bad"}));
  SE_RETURN_IF_ERROR(stream.EnqueueHostFunction([] {}, {.label = "next"}));
  return stream.Synchronize();
}

// Names all that can be named after the argument, and lists the execution.
absl::Status Label(const se::Runtime& runtime, const Arguments& arguments) {
  const char* label = arguments.at(0);
  SE_ASSIGN_OR_RETURN(se::Executor executor,
                      runtime.Open({.device_allocator = {.name = label}}));
  SE_ASSIGN_OR_RETURN(auto pool, executor.CreateStreamPool({.name = label}));
  SE_ASSIGN_OR_RETURN(se::Stream stream, pool.Borrow());
  SE_ASSIGN_OR_RETURN(auto x, executor.Allocate<char>(1, {.label = label}));
  std::atomic<bool> open{false};
  SE_RETURN_IF_ERROR(
      stream.EnqueueHostFunction([&] { open.wait(false); }, {.label = label}));
  SE_ASSIGN_OR_RETURN(se::ExecutionTracker tracker, runtime.CreateTracker());
  SE_RETURN_IF_ERROR(tracker.Register({&stream}, {.label = label}).status());
  std::cout << tracker.List().value();
  open = true;
  open.notify_all();
  return tracker.Resolve(1)->BlockUntilDone();
}

// Opens the first two paths at once, and the third when they are closed.
absl::Status Share(const se::Runtime& runtime, const Arguments& paths) {
  {
    SE_ASSIGN_OR_RETURN(auto one, runtime.Open({.trace_path = paths.at(0)}));
    SE_RETURN_IF_ERROR(Mark(one, "one"));
    SE_RETURN_IF_ERROR(one.FlushTrace());
    SE_ASSIGN_OR_RETURN(auto two, runtime.Open({.trace_path = paths.at(1)}));
    SE_RETURN_IF_ERROR(Mark(two, "two"));
  }
  SE_ASSIGN_OR_RETURN(auto untraced, runtime.Open({.trace_path = ""}));
  SE_RETURN_IF_ERROR(Mark(untraced, "untraced"));
  for (int i = 0; i < 20; ++i) {
    // Half of these meet a file that is still being closed.
    if (i % 2 == 0) SE_RETURN_IF_ERROR(untraced.SynchronizeAll());
    SE_ASSIGN_OR_RETURN(auto three, runtime.Open({.trace_path = paths.at(2)}));
    SE_RETURN_IF_ERROR(Mark(three, "three"));
  }
  return absl::OkStatus();
}

// Ends in the given way, without releasing anything.
absl::Status End(const se::Runtime& runtime, const Arguments& arguments) {
  const std::string how = arguments.at(0);
  SE_ASSIGN_OR_RETURN(se::Executor executor, runtime.Open());
  SE_RETURN_IF_ERROR(Mark(executor, "last"));
  if (how == "exit") std::exit(0);
  if (how == "flush") {
    SE_RETURN_IF_ERROR(executor.FlushTrace());
    raise(SIGKILL);
  }
  for (;;) pause();
}

absl::Status Busy(const se::Runtime& runtime, const Arguments& /*unused*/) {
  SE_ASSIGN_OR_RETURN(se::Executor executor, runtime.Open());
  SE_ASSIGN_OR_RETURN(se::Stream stream,
                      executor.CreateStream({.max_pending = 1000}));
  const std::string label(300, 'b');
  for (;;) {
    SE_RETURN_IF_ERROR(
        stream.EnqueueHostFunction([] {}, {.label = label.c_str()}));
  }
}

bool is_child = false;

// What the parent's other threads held has no owner in the child of a fork.
extern "C" int __lsan_is_turned_off() { return is_child ? 1 : 0; }

// Forks while the file is "open", or when it is "closed".
absl::Status Fork(const se::Runtime& runtime, const Arguments& arguments) {
  SE_ASSIGN_OR_RETURN(se::Executor executor, runtime.Open());
  SE_RETURN_IF_ERROR(Mark(executor, "before"));
  if (arguments.at(0) == std::string("closed")) {
    SE_ASSIGN_OR_RETURN(executor, runtime.Open({.trace_path = ""}));
    SE_RETURN_IF_ERROR(executor.SynchronizeAll());
  }
  const pid_t child = fork();
  if (child == 0) {
    is_child = true;
    SE_ASSIGN_OR_RETURN(se::Executor own, runtime.Open());
    return Mark(own, "child");
  }
  int status = 0;
  waitpid(child, &status, 0);
  if (status != 0) return absl::InternalError("the child failed");
  std::cout << child;
  SE_ASSIGN_OR_RETURN(executor, runtime.Open());
  return Mark(executor, "after");
}

// Runs until the file has reached the most that the process may write.
absl::Status Full(const se::Runtime& runtime, const Arguments& /*unused*/) {
  const rlimit limit = {200'000, 200'000};
  setrlimit(RLIMIT_FSIZE, &limit);
  std::signal(SIGXFSZ, SIG_IGN);
  SE_ASSIGN_OR_RETURN(se::Executor executor, runtime.Open());
  for (;;) {
    SE_RETURN_IF_ERROR(Mark(executor, "more"));
    SE_RETURN_IF_ERROR(executor.FlushTrace());
  }
}

absl::Status Commands(const se::Runtime& runtime, const Arguments& /*unused*/) {
  SE_ASSIGN_OR_RETURN(se::Executor executor, runtime.Open());
  SE_ASSIGN_OR_RETURN(se::Stream stream, executor.CreateStream());
  SE_ASSIGN_OR_RETURN(auto x, executor.Allocate<char>(4096));
  SE_ASSIGN_OR_RETURN(auto commands, executor.CreateCommandBuffer("step"));
  SE_RETURN_IF_ERROR(commands.Fill(x, 1, {.label = "first"}).status());
  SE_RETURN_IF_ERROR(commands.Fill(x, 2, {.label = "second"}).status());
  SE_RETURN_IF_ERROR(commands.Finalize());
  SE_RETURN_IF_ERROR(stream.Submit(commands));
  return stream.Synchronize();
}

absl::Status Run(const std::string& name, const Arguments& arguments) {
  SE_ASSIGN_OR_RETURN(se::Runtime runtime, se::Runtime::Load());
  se::mock::Options mock = se::mock::NativeTier();
  mock.name = "mock";
  mock.abort_on_breach = true;
  SE_RETURN_IF_ERROR(runtime.AddDriver(se::mock::Driver::Create(mock).init()));
  const std::map<std::string, decltype(&Pipeline)> scenarios = {
      {"pipeline", Pipeline}, {"failure", Failure}, {"label", Label},
      {"share", Share},       {"end", End},         {"busy", Busy},
      {"fork", Fork},         {"full", Full},       {"commands", Commands}};
  return scenarios.at(name)(runtime, arguments);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  const absl::Status status = Run(argv[1], Arguments(argv + 2, argv + argc));
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
