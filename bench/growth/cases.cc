#include "growth/cases.h"

#include <cmath>
#include <memory>
#include <random>
#include <string>
#include <thread>

#include "sides/side.h"

namespace se::bench {
namespace {

using Streams = std::vector<SE_Stream*>;

constexpr SE_LaunchDims kOneGroup = {1, 0, {1, 1, 1}, {1, 1, 1}};

std::string Name(size_t i) { return "name " + std::to_string(i); }

void Forget(void* /*user_data*/) {}
void Ignore(void* /*user_data*/, SE_Code /*code*/, const SE_Error* /*error*/) {}

// Gives make(0) to make(n - 1).
template <typename Maker>
auto Each(const Scene& s, Maker make) {
  std::vector<decltype(make(0))> made(s.n);
  for (size_t i = 0; i < s.n; ++i) made[i] = make(i);
  return made;
}

template <typename Step>
void Repeat(const Scene& s, Step step) {
  for (size_t i = 0; i < s.n; ++i) step(i);
}

void Expect(SE_Code code, SE_Status* status) {
  Require(Api().Status_Code(status) == code, "a call gave another code");
  Api().Status_Release(status);
}

// --- Streams ----------------------------------------------------------------

SE_Stream* Busy(Scene& s, SE_Stream* stream) {
  s.Write(stream, s.Keep(s.Allocate(4)));
  return stream;
}

Streams Fan(Scene& s, SE_Stream* from) {
  return Each(s, [&](size_t) { return s.Keep(s.StreamAfter(from)); });
}

Streams BusyFan(Scene& s, SE_Stream* from) {
  Streams streams = Fan(s, from);
  for (SE_Stream* stream : streams) Busy(s, stream);
  return streams;
}

// Each link writes `shared`, or else a buffer of its own.
Streams Chain(Scene& s, const Memory* shared = nullptr) {
  SE_Stream* last = s.gate;
  return Each(s, [&](size_t) {
    last = s.Keep(s.StreamAfter(last));
    s.Write(last, shared != nullptr ? *shared : s.Keep(s.Allocate(4)));
    return last;
  });
}

SE_Stream* Join(Scene& s, const Streams& streams) {
  SE_Stream* sink = s.Keep(s.NewStream());
  for (const size_t i : s.Indices()) s.Wait(sink, streams[i]);
  return sink;
}

void FannedInAndOut(Scene& s) {
  const Memory x = s.Keep(s.Allocate(4 * s.n));
  const Streams writers = Fan(s, s.gate);
  Repeat(s, [&](size_t i) { s.Write(writers[i], Word(x, i)); });
  const Streams readers = Fan(s, Join(s, writers));
  Repeat(s, [&](size_t i) { s.Read(readers[i], Word(x, i)); });
}

// Two rounds, in each of which every stream reads what all have written.
void AllToAll(Scene& s) {
  const Memory x = s.Keep(s.Allocate(4 * s.n));
  const Streams streams = Fan(s, s.gate);
  for (int step = 0; step < 4; ++step) {
    for (const size_t i : s.Indices()) {
      step % 2 == 0 ? s.Write(streams[i], Word(x, i)) : s.Read(streams[i], x);
    }
    SE_Stream* hub = Join(s, streams);
    for (SE_Stream* stream : streams) s.Wait(stream, hub);
  }
}

// Each stream waits for the ends of two chains that were built in turn.
void AfterTwoChains(Scene& s) {
  SE_Stream* ends[] = {s.gate, s.gate};
  Repeat(s, [&](size_t i) {
    ends[i % 2] = Busy(s, s.Keep(s.StreamAfter(ends[i % 2])));
  });
  for (SE_Stream* stream : Fan(s, ends[0])) s.Wait(stream, ends[1]);
}

// Each stream waits for two before it, and reads their results. `distance` says
// how far back the first or the second one is.
template <typename Distance>
void Mesh(Scene& s, Distance distance) {
  const Memory x = s.Keep(s.Allocate(4 * s.n));
  const Streams streams = Fan(s, s.gate);
  Repeat(s, [&](size_t i) {
    for (const size_t back : {distance(i, true), distance(i, false)}) {
      if (back > i) continue;
      s.Wait(streams[i], streams[i - back]);
      s.Read(streams[i], Word(x, i - back));
    }
    s.Write(streams[i], Word(x, i));
  });
}

void Ring(Scene& s) {
  const Memory x = s.Keep(s.Allocate(4));
  const Streams streams = Chain(s, &x);
  for (size_t i = s.n; i < 3 * s.n; ++i) {
    s.Wait(streams[i % s.n], streams[(i - 1) % s.n]);
    s.Write(streams[i % s.n], x);
  }
}

void ReadersThenWriter(Scene& s) {
  const Memory x = s.Keep(s.Allocate(4));
  s.Write(s.gate, x);
  const Streams readers = Fan(s, s.gate);
  for (const size_t i : s.Indices()) s.Read(readers[i], x);
  s.Write(Join(s, readers), x);
}

// Every stream reads the whole buffer, and a word of it.
void OverlappingReaders(Scene& s) {
  const Memory x = s.Keep(s.Allocate(4 * s.n));
  const Streams readers = Fan(s, s.gate);
  Repeat(s, [&](size_t i) {
    s.Read(readers[i], x);
    s.Read(readers[i], Word(x, i));
  });
}

std::vector<SE_Event*> Events(Scene& s) {
  return Each(s, [&](size_t) { return s.Keep(s.EventOn(Busy(s, s.gate))); });
}

// --- Operations -------------------------------------------------------------

SE_Module* Load(const Scene& s, const std::vector<std::string>& names) {
  std::vector<SE_HostKernel> table;
  table.reserve(names.size());
  for (const std::string& name : names) {
    table.push_back({name.c_str(),
                     [](const SE_HostKernelCall*, SE_Error*) { return SE_OK; },
                     nullptr, 0, 0});
  }
  return Make<SE_Module*>(s.api.Module_Load, s.executor, SE_FORMAT_HOST_TABLE,
                          table.data(), table.size() * sizeof(SE_HostKernel));
}

SE_Kernel* LoadKernel(const Scene& s, const std::string& name) {
  SE_Module* module = Load(s, {name});
  auto* kernel = Make<SE_Kernel*>(s.api.Module_GetKernel, module, name.c_str());
  s.Release(module);
  return kernel;
}

SE_Kernel* Launch(const Scene& s, SE_Kernel* kernel) {
  Check(s.api.Stream_Launch(s.gate, kernel, &kOneGroup, nullptr, 0, nullptr));
  return kernel;
}

Memory Fills(Scene& s) {
  const Memory x = s.Keep(s.Allocate(4 * s.n));
  for (const size_t i : s.Indices()) s.Write(s.gate, Word(x, i));
  return x;
}

SE_Timer* Time(const Scene& s) {
  auto* timer = Make<SE_Timer*>(s.api.Timer_Create, s.executor);
  Check(s.api.Stream_StartTimer(s.gate, timer));
  Check(s.api.Stream_StopTimer(s.gate, timer));
  return timer;
}

SE_Section* BeginSection(const Scene& s, SE_Stream* stream, const Memory& x) {
  const SE_BufferUse use = {x, SE_ACCESS_READ, 0};
  auto options = Sized<SE_OpOptions>();
  options.uses = &use;
  options.use_count = 1;
  SE_Section* section = nullptr;
  Make<void*>(s.api.Stream_BeginSection, stream, &options, SE_WAIT_FOREVER,
              &section);
  return section;
}

// --- Memory -----------------------------------------------------------------

std::vector<Memory> Buffers(Scene& s) {
  return Each(s, [&](size_t) { return s.Keep(s.Allocate(256)); });
}

void UseAndFree(const Scene& s, SE_Stream* stream, const Memory& memory) {
  s.Write(stream, memory);
  s.Release(memory.opaque);
}

Memory Import(const Scene& s, size_t i) {
  constexpr size_t kWords = size_t{1} << 20;
  static const auto host = std::make_unique<uint32_t[]>(kWords);
  auto native = Sized<SE_NativeMemory>();
  native.handle = &host[i % kWords];
  native.size = 4;
  native.kind = SE_MEMORY_PINNED;
  auto options = Sized<SE_ImportOptions>();
  options.destructor = Forget;
  return Make<Memory>(s.api.Memory_Import, s.executor, &native, &options);
}

SE_Lease* Lease(const Scene& s, const Memory& memory) {
  auto native = Sized<SE_NativeMemory>();
  return Make<SE_Lease*>(s.api.Memory_Export, &memory, &native);
}

void GetStats(const Scene& s, SE_Allocator* allocator) {
  auto stats = Sized<SE_AllocatorStats>();
  Check(s.api.Allocator_GetStats(allocator, &stats));
}

void Snapshot(const Scene& s, SE_Allocator* allocator) {
  s.Release(Make<SE_Text*>(s.api.Allocator_Snapshot, allocator));
}

// Of an allocator with one buffer, beside one with n.
void SmallReports(Scene& s) {
  Buffers(s);
  SE_Allocator* small = s.Keep(s.NewAllocator());
  const Memory x = s.Allocate(256, "small", small);
  Repeat(s, [&](size_t) {
    GetStats(s, small);
    Snapshot(s, small);
  });
  s.Release(x.opaque);
}

// --- Executions -------------------------------------------------------------

struct Server {
  explicit Server(Scene& s)
      : s(s),
        pool(s.Keep(Make<SE_StreamPool*>(s.api.StreamPool_Create, s.executor,
                                         nullptr))),
        tracker(s.Keep(Make<SE_Tracker*>(s.api.Tracker_Create))) {}

  SE_Stream* Borrow() const {
    auto* stream =
        Make<SE_Stream*>(s.api.StreamPool_Borrow, pool, SE_PRIORITY_NORMAL);
    s.Wait(stream, s.gate);
    return stream;
  }

  uint64_t Register(const Streams& streams,
                    const std::vector<Memory>& results = {}) const {
    auto options = Sized<SE_ExecutionOptions>();
    options.streams = streams.data();
    options.stream_count = static_cast<uint32_t>(streams.size());
    options.results = results.data();
    options.result_count = static_cast<uint32_t>(results.size());
    return Make<uint64_t>(s.api.Tracker_Register, tracker, &options);
  }

  // An execution that reads `weights` and writes a temporary.
  uint64_t Serve(const Memory& weights) const {
    SE_Stream* stream = Borrow();
    s.Read(stream, weights);
    UseAndFree(s, stream,
               Make<Memory>(s.api.Stream_AllocateTemporary, stream, 64, 1, ""));
    return Register({stream});
  }

  Scene& s;
  SE_StreamPool* const pool;
  SE_Tracker* const tracker;
};

// --- Command buffers --------------------------------------------------------

struct Recording {
  explicit Recording(const Scene& s)
      : s(s),
        commands(Make<SE_CommandBuffer*>(s.api.CommandBuffer_Create, s.executor,
                                         nullptr)) {}
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording() { s.Release(commands); }

  uint32_t Fill(const Memory& memory, uint32_t flags = 0,
                const std::vector<uint32_t>& after = {}) const {
    auto options = Sized<SE_CommandOptions>();
    options.flags = flags;
    options.after = after.data();
    options.after_count = static_cast<uint32_t>(after.size());
    return Make<uint32_t>(s.api.CommandBuffer_Fill, commands, &memory, "x", 1,
                          &options);
  }

  void Submit(const std::vector<Memory>& bindings = {}) const {
    Check(s.api.CommandBuffer_Finalize(commands));
    Check(s.api.Stream_Submit(s.gate, commands, bindings.data(),
                              static_cast<uint32_t>(bindings.size()), nullptr));
  }

  const Scene& s;
  SE_CommandBuffer* const commands;
};

void CommandsOnOneWord(Scene& s, uint32_t flags) {
  const Recording recording(s);
  const Memory x = s.Keep(s.Allocate(4));
  Repeat(s, [&](size_t) { recording.Fill(x, flags); });
  recording.Submit();
}

void Slots(Scene& s, bool with_host_functions) {
  const Recording recording(s);
  Repeat(s, [&](size_t) {
    recording.Fill(s.Keep(Make<Memory>(
        s.api.CommandBuffer_AddSlot, recording.commands, SE_MEMORY_DEVICE, 4)));
    if (!with_host_functions) return;
    Make<uint32_t>(s.api.CommandBuffer_HostFunction, recording.commands,
                   Nothing, nullptr, nullptr);
  });
  const Memory x = s.Keep(s.Allocate(4 * s.n));
  recording.Submit(Each(s, [&](size_t i) { return Word(x, i); }));
  recording.Submit(Each(s, [&](size_t) { return s.Keep(s.Allocate(4)); }));
}

void RecordLaunch(const Recording& recording, SE_Kernel* kernel) {
  const SE_KernelArg arg = {SE_ARG_SCALAR, 0, "abc", 4, {}};
  Make<uint32_t>(Api().CommandBuffer_Launch, recording.commands, kernel,
                 &kOneGroup, &arg, 1, nullptr);
}

void SetScalar(const Recording& recording, size_t command) {
  const auto value = static_cast<uint32_t>(command);
  Check(Api().CommandBuffer_SetScalar(recording.commands, value, 0, &value, 4));
}

// --- History ----------------------------------------------------------------

// Runs n cycles. Work that piles up is not history, so it is awaited often.
template <typename Step>
void Cycle(Scene& s, Step step) {
  s.Unblock();
  Repeat(s, [&](size_t i) {
    step(i);
    if (i % 32 == 31) s.SynchronizeAll();
  });
}

void OpenAndQuiesce(Scene& s, const void* client) {
  s.Release(s.OpenExecutor(client));
  Check(s.api.Runtime_Quiesce(client, SE_WAIT_FOREVER));
}

// Waits for the stream's work so far, unseen by the race detector.
void LetFinish(const Scene& s, SE_Stream* stream) {
  static std::atomic<bool> arrived;
  const auto arrive = [](void*, SE_Error*) {
    arrived = true;
    arrived.notify_one();
    return SE_OK;
  };
  arrived = false;
  Check(s.api.Stream_EnqueueHostFunction(stream, arrive, nullptr, nullptr));
  arrived.wait(false);
}

}  // namespace

// clang-format off
std::vector<GrowthCase> Collections() {
  return {
    {"streams_idle", 2000, kOrders | kOpenCl, [](Scene& s) {
      Repeat(s, [&](size_t) { s.Keep(s.NewStream()); });
    }},
    {"streams", 1000, kOrders | kOpenCl, [](Scene& s) { BusyFan(s, s.gate); }},
    {"streams_chained", 1000, kOrders | kOpenCl, [](Scene& s) { Chain(s); }},
    {"streams_fanned_in", 1000, kOrders | kOpenCl, [](Scene& s) { Join(s, BusyFan(s, s.gate)); }},
    {"streams_fanned_in_and_out", 1000, kOpenCl, FannedInAndOut},
    {"streams_all_to_all", 1000, kOrders, AllToAll},
    {"streams_after_two_chains", 1000, 0, AfterTwoChains},
    {"streams_in_a_mesh", 1000, 0, [](Scene& s) {
      std::minstd_rand random(s.n);
      Mesh(s, [&](size_t, bool) -> size_t { return 1 + (random() % 16); });
    }},
    {"streams_in_a_grid", 1000, 0, [](Scene& s) {
      const auto width = static_cast<size_t>(std::sqrt(s.n));
      Mesh(s, [&](size_t i, bool up) { return up ? width : (i % width != 0 ? 1 : s.n); });
    }},
    {"streams_at_random", 1000, 0, [](Scene& s) {
      std::minstd_rand random(s.n);
      Mesh(s, [&](size_t i, bool) -> size_t { return 1 + (random() % (i + 1)); });
    }},
    {"streams_in_a_ring", 1000, 0, Ring},
    {"streams_reading_one_buffer", 1000, kOrders, ReadersThenWriter},
    {"streams_reading_overlaps", 1000, 0, OverlappingReaders},
    {"streams_writing_one_buffer", 2000, kOrders | kOpenCl, [](Scene& s) {
      const Memory x = s.Keep(s.Allocate(4 * s.n));
      const Streams streams = Fan(s, s.gate);
      for (const size_t i : s.Indices()) s.Write(streams[i], Word(x, i));
    }},
    {"streams_racing", 1000, kRacy, [](Scene& s) {
      const Memory x = s.Keep(s.Allocate(4));
      for (SE_Stream* stream : Fan(s, s.gate)) s.Write(stream, x);
    }},
    {"streams_awaiting_events", 1000, kOrders | kOpenCl, [](Scene& s) {
      const auto events = Events(s);
      for (const size_t i : s.Indices()) {
        Check(s.api.Stream_WaitEvent(s.Keep(s.NewStream()), events[i], nullptr));
      }
    }},
    {"streams_synchronized", 1000, kOrders, [](Scene& s) {
      const Streams streams = Chain(s);
      s.Unblock();
      for (const size_t i : s.Indices()) s.Synchronize(streams[i]);
    }},
    {"streams_aborted", 1000, kOrders, [](Scene& s) {
      const Streams streams = Chain(s);
      for (const size_t i : s.Indices()) Check(s.api.Stream_Abort(streams[i], SE_ABORTED, nullptr));
    }},

    {"operations_with_destructors", 10'000, kOpenCl, [](Scene& s) {
      Repeat(s, [&](size_t i) {
        const std::string label = Name(i);
        auto options = Sized<SE_OpOptions>();
        options.label = label.c_str();
        options.destructor = Forget;
        Check(s.api.Stream_EnqueueHostFunction(s.gate, Nothing, nullptr, &options));
      });
    }},
    {"operations_on_ranges", 5000, kOrders | kOpenCl, [](Scene& s) { Fills(s); }},
    {"operations_across_ranges", 3000, 0, [](Scene& s) {
      const Memory x = Fills(s);
      SE_Stream* other = s.Keep(s.StreamAfter(s.gate));
      Repeat(s, [&](size_t i) { s.Read(i % 2 == 0 ? other : s.gate, x); });
    }},
    {"operations_on_a_growing_range", 3000, 0, [](Scene& s) {
      const Memory x = s.Keep(s.Allocate(4 * s.n));
      Repeat(s, [&](size_t i) {
        s.Write(s.gate, Word(x, i));
        s.Read(s.gate, {x.opaque, 0, 4 * (i + 1)});
      });
    }},
    {"uses_of_one_operation", 5000, 0, [](Scene& s) {
      const auto uses = Each(s, [&](size_t) {
        return SE_BufferUse{s.Keep(s.Allocate(4)), SE_ACCESS_WRITE, 0};
      });
      auto options = Sized<SE_OpOptions>();
      options.uses = uses.data();
      options.use_count = static_cast<uint32_t>(s.n);
      Check(s.api.Stream_EnqueueHostFunction(s.gate, Nothing, nullptr, &options));
    }},
    {"waits_between_two_streams", 5000, kOpenCl, [](Scene& s) {
      SE_Stream* const pair[] = {s.gate, s.Keep(s.NewStream())};
      const Memory x = s.Keep(s.Allocate(4));
      Repeat(s, [&](size_t i) {
        s.Write(pair[i % 2], x);
        s.Wait(pair[1 - (i % 2)], pair[i % 2]);
      });
    }},
    {"events", 3000, kOrders | kOpenCl, [](Scene& s) { Events(s); }},
    {"timers", 3000, kOrders | kOpenCl, [](Scene& s) {
      Repeat(s, [&](size_t) { s.Keep(Time(s)); });
    }},
    {"callbacks", 3000, kOrders | kOpenCl, [](Scene& s) {
      const auto events = Events(s);
      for (const size_t i : s.Indices()) Check(s.api.Event_AddCallback(events[i], Ignore, nullptr, Forget));
    }},
    {"sections", 3000, kOrders | kOpenCl, [](Scene& s) {
      SE_Stream* stream = s.Keep(s.NewStream());
      const Memory x = s.Keep(s.Allocate(4));
      Repeat(s, [&](size_t) { s.Keep(BeginSection(s, stream, x)); });
    }},
    {"polls", 3000, kOrders | kOpenCl, [](Scene& s) {
      const auto events = Events(s);
      for (const size_t i : s.Indices()) {
        Make<uint32_t>(s.api.Event_Query, events[i]);
        Make<uint32_t>(s.api.Stream_Query, s.gate);
      }
    }},
    {"expired_waits", 2000, kOpenCl, [](Scene& s) {
      const Memory x = Fills(s);
      Repeat(s, [&](size_t) {
        Expect(SE_DEADLINE_EXCEEDED, s.api.Stream_Synchronize(s.gate, 0));
        Expect(SE_DEADLINE_EXCEEDED, s.api.Memory_Synchronize(&x, 0));
      });
    }},
    {"expired_waits_on_a_chain", 1000, 0, [](Scene& s) {
      for (SE_Stream* stream : Chain(s)) Expect(SE_DEADLINE_EXCEEDED, s.api.Stream_Synchronize(stream, 0));
    }},
    {"waits_for_a_shared_buffer", 1000, 0, [](Scene& s) {
      const Memory x = s.Keep(s.Allocate(4));
      for (SE_Stream* stream : Fan(s, s.gate)) s.Read(stream, x);
      Repeat(s, [&](size_t) { Expect(SE_DEADLINE_EXCEEDED, s.api.Memory_Synchronize(&x, 0)); });
      s.Unblock();
      Repeat(s, [&](size_t) { Check(s.api.Memory_Synchronize(&x, SE_WAIT_FOREVER)); });
    }},

    {"buffers", 5000, kOrders | kDirect, [](Scene& s) {
      Repeat(s, [&](size_t i) { s.Keep(s.Allocate(1 + (i * 97 % 2048), Name(i).c_str())); });
    }},
    {"buffers_on_one_stream", 2500, kOrders | kDirect | kOpenCl, [](Scene& s) {
      for (const Memory& x : Buffers(s)) s.Write(s.gate, x);
    }},
    {"buffers_on_a_stream_each", 1000, kOrders | kDirect, [](Scene& s) {
      for (const Memory& x : Buffers(s)) s.Write(s.Keep(s.StreamAfter(s.gate)), x);
    }},
    {"buffers_freed_on_one_stream", 2500, kDirect | kOpenCl, [](Scene& s) {
      Repeat(s, [&](size_t i) { UseAndFree(s, s.gate, s.Allocate(1 + (i * 97 % 2048))); });
    }},
    {"buffers_freed_on_a_stream_each", 1000, kDirect | kOpenCl, [](Scene& s) {
      for (SE_Stream* stream : Fan(s, s.gate)) UseAndFree(s, stream, s.Allocate(256));
    }},
    {"temporaries", 1000, kDirect, [](Scene& s) {
      for (SE_Stream* stream : Fan(s, s.gate)) {
        UseAndFree(s, stream, Make<Memory>(s.api.Stream_AllocateTemporary, stream, 256, 1, ""));
      }
    }},
    {"imports", 3000, kOrders, [](Scene& s) {
      Repeat(s, [&](size_t i) { s.Write(s.gate, s.Keep(Import(s, i))); });
    }},
    {"leases", 10'000, kOrders, [](Scene& s) {
      const Memory x = s.Keep(s.Allocate(4));
      s.Write(s.gate, x);
      Repeat(s, [&](size_t) { s.Keep(Lease(s, x)); });
    }},
    {"allocators", 100, kOrders | kDirect, [](Scene& s) {
      Repeat(s, [&](size_t) { UseAndFree(s, s.gate, s.Allocate(256, "", s.Keep(s.NewAllocator()))); });
    }},
    {"statistics", 3000, kDirect, [](Scene& s) {
      Repeat(s, [&](size_t i) {
        const Memory x = s.Allocate(256);
        i % 2 == 0 ? UseAndFree(s, s.gate, x) : s.Write(s.gate, s.Keep(x));
        GetStats(s, s.allocator);
      });
    }},
    {"snapshot", 3000, kDirect, [](Scene& s) {
      Buffers(s);
      Snapshot(s, s.allocator);
      Make<uint64_t>(s.api.Allocator_Check, s.allocator);
    }},
    {"reports_of_a_small_allocator", 2000, 0, SmallReports},

    {"executors", 500, kOrders, [](Scene& s) {
      Repeat(s, [&](size_t) {
        SE_Executor* executor = s.Keep(s.OpenExecutor());
        s.Wait(s.Keep(Make<SE_Stream*>(s.api.Stream_Create, executor, nullptr)), s.gate);
      });
    }},
    {"modules", 3000, kOrders, [](Scene& s) {
      Repeat(s, [&](size_t i) { s.Keep(Launch(s, LoadKernel(s, Name(i)))); });
    }},
    {"kernels_of_one_module", 3000, kOrders, [](Scene& s) {
      SE_Module* module = s.Keep(Load(s, Each(s, Name)));
      Repeat(s, [&](size_t i) {
        s.Keep(Launch(s, Make<SE_Kernel*>(s.api.Module_GetKernel, module, Name(i).c_str())));
      });
    }},
    {"pooled_streams", 1000, kOrders | kOpenCl, [](Scene& s) {
      const Server server(s);
      Repeat(s, [&](size_t) {
        s.Release(server.Borrow());
        s.Keep(server.Borrow());
      });
    }},
    {"executions", 1000, kOrders | kOpenCl, [](Scene& s) {
      const Server server(s);
      const Memory weights = s.Keep(s.Allocate(4));
      const auto ids = Each(s, [&](size_t) { return server.Serve(weights); });
      s.Release(Make<SE_Text*>(s.api.Tracker_List, server.tracker));
      for (const size_t i : s.Indices()) Check(s.api.Tracker_Unregister(server.tracker, ids[i]));
    }},
    {"streams_of_one_execution", 1000, 0, [](Scene& s) {
      const Server server(s);
      const uint64_t id = server.Register(Each(s, [&](size_t) { return server.Borrow(); }), Buffers(s));
      auto* execution = s.Keep(Make<SE_Execution*>(s.api.Tracker_Resolve, server.tracker, id));
      s.Unblock();
      Check(s.api.Execution_BlockUntilDone(execution, SE_WAIT_FOREVER));
    }},

    {"commands", 5000, kOpenCl, [](Scene& s) { CommandsOnOneWord(s, 0); }},
    {"commands_racing", 1000, kRacy, [](Scene& s) { CommandsOnOneWord(s, SE_COMMAND_INDEPENDENT); }},
    {"commands_fanned_in", 3000, kOrders, [](Scene& s) {
      const Recording recording(s);
      const Memory x = s.Keep(s.Allocate(4 * s.n));
      std::vector<uint32_t> after;
      for (const size_t i : s.Indices()) after.push_back(recording.Fill(Word(x, i), SE_COMMAND_INDEPENDENT));
      recording.Fill(x, 0, after);
      recording.Submit();
    }},
    {"commands_with_a_buffer_each", 3000, 0, [](Scene& s) {
      const Recording recording(s);
      for (const Memory& x : Buffers(s)) recording.Fill(x);
      recording.Submit();
    }},
    {"slots", 2000, kOpenCl, [](Scene& s) { Slots(s, false); }},
    {"slots_between_host_functions", 500, kOpenCl, [](Scene& s) { Slots(s, true); }},
    {"scalars", 3000, kOrders, [](Scene& s) {
      const Recording recording(s);
      SE_Kernel* kernel = s.Keep(LoadKernel(s, "kernel"));
      Repeat(s, [&](size_t) { RecordLaunch(recording, kernel); });
      recording.Submit();
      for (const size_t i : s.Indices()) SetScalar(recording, i);
      recording.Submit();
    }},
    {"submissions", 5000, 0, [](Scene& s) {
      const Recording recording(s);
      recording.Fill(s.Keep(s.Allocate(4)));
      RecordLaunch(recording, s.Keep(LoadKernel(s, "kernel")));
      Repeat(s, [&](size_t) {
        recording.Submit();
        SetScalar(recording, 1);
      });
    }},
    {"command_buffers", 2000, kOpenCl, [](Scene& s) {
      const Memory x = s.Keep(s.Allocate(4));
      Repeat(s, [&](size_t) {
        const Recording recording(s);
        recording.Fill(x);
        recording.Submit();
      });
    }},
  };
}

std::vector<GrowthCase> Histories() {
  return {
    {"history_of_one_client", 1000, 0, [](Scene& s) {
      Cycle(s, [&](size_t) { OpenAndQuiesce(s, &s); });
    }},
    {"history_of_clients", 1000, 0, [](Scene& s) {
      const std::vector<char> clients(s.n);
      Cycle(s, [&](size_t i) { OpenAndQuiesce(s, &clients[i]); });
    }},
    {"history_of_executors", 2000, 0, [](Scene& s) {
      Cycle(s, [&](size_t) { s.Release(s.OpenExecutor()); });
    }},
    {"history_of_allocators", 300, kDirect, [](Scene& s) {
      Cycle(s, [&](size_t) {
        SE_Allocator* allocator = s.NewAllocator();
        UseAndFree(s, s.gate, s.Allocate(256, "", allocator));
        s.Release(allocator);
      });
    }},
    {"history_of_streams", 2000, kOpenCl, [](Scene& s) {
      const Memory x = s.Keep(s.Allocate(4));
      Cycle(s, [&](size_t) {
        SE_Stream* stream = s.StreamAfter(s.gate);
        s.Write(stream, x);
        s.Wait(s.gate, stream);
        s.Release(stream);
      });
    }},
    {"history_of_unsynchronized_streams", 3000, 0, [](Scene& s) {
      const Memory x = s.Keep(s.Allocate(4));
      SE_Executor* other = s.Keep(s.OpenExecutor());
      s.Unblock();
      Repeat(s, [&](size_t i) {
        SE_Stream* stream = s.StreamAfter(s.gate);
        s.Read(stream, x);
        s.Wait(s.gate, stream);
        s.Release(stream);
        if (i % 32 != 31) return;
        LetFinish(s, s.gate);
        // Waits for their teardown, and tells the race detector nothing.
        Check(s.api.Executor_SynchronizeAll(other, SE_WAIT_FOREVER));
      });
    }},
    {"history_of_failures", 2000, 0, [](Scene& s) {
      const Memory x = s.Keep(s.Allocate(4));
      Cycle(s, [&](size_t i) {
        SE_Stream* stream = s.NewStream();
        Check(s.api.Stream_Abort(stream, SE_ABORTED, Name(i).c_str()));
        s.Write(stream, x);
        Expect(SE_ABORTED, s.api.Stream_Synchronize(stream, SE_WAIT_FOREVER));
        s.Release(stream);
      });
    }},
    {"history_of_events_and_timers", 3000, kOpenCl, [](Scene& s) {
      Cycle(s, [&](size_t) {
        s.Release(s.EventOn(s.gate));
        s.Release(Time(s));
        Check(s.api.Stream_AddCallback(s.gate, Ignore, nullptr, Forget));
      });
    }},
    {"history_of_buffers", 10'000, kDirect, [](Scene& s) {
      Cycle(s, [&](size_t i) { UseAndFree(s, s.gate, s.Allocate(256, Name(i).c_str())); });
    }},
    {"history_of_foreign_work", 3000, 0, [](Scene& s) {
      Cycle(s, [&](size_t) {
        const Memory x = Import(s, 0);
        s.Release(Lease(s, x));
        s.Release(BeginSection(s, s.gate, x));
        s.Release(x.opaque);
      });
    }},
    {"history_of_kernels", 5000, 0, [](Scene& s) {
      Cycle(s, [&](size_t i) { s.Release(Launch(s, LoadKernel(s, Name(i)))); });
    }},
    {"history_of_executions", 3000, kOpenCl, [](Scene& s) {
      const Server server(s);
      const Memory weights = s.Keep(s.Allocate(4));
      Cycle(s, [&](size_t) { Check(s.api.Tracker_Unregister(server.tracker, server.Serve(weights))); });
    }},
    {"history_of_command_buffers", 3000, 0, [](Scene& s) {
      const Memory x = s.Keep(s.Allocate(4));
      Cycle(s, [&](size_t) {
        const Recording recording(s);
        recording.Fill(x);
        recording.Submit();
      });
    }},
    {"history_of_threads", 500, 0, [](Scene& s) {
      Cycle(s, [&](size_t) { std::thread([&] { UseAndFree(s, s.gate, s.Allocate(256)); }).join(); });
    }},
  };
}
// clang-format on

}  // namespace se::bench
