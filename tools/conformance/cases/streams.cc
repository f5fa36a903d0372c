// Order: streams, events, callbacks and timers.
#include <array>
#include <thread>

#include "conformance/fixture.h"

namespace se::conformance {
namespace {

// Bytes that take a trip through the device, so the host sees when it is over.
struct Parcel {
  void Send(SE_Stream* stream) const { Copy(stream, device, source); }
  void Fetch(SE_Stream* stream) const { Copy(stream, destination, device); }
  void SendAndFetchSlowly(SE_Stream* stream) const {
    KeepBusy(stream);
    Send(stream);
    Fetch(stream);
  }
  void ExpectBack(const char* when) const {
    ExpectBytes(Peek(destination), data, when);
  }

  Bytes data = Noise(4096, 1);
  Buffer source = PinnedWith(data);
  Buffer device = BufferWith(Bytes(4096));
  Buffer destination = PinnedWith(Bytes(4096));
};

template <typename Handle>
void Poll(Handle* handle) {
  while (!IsDone(handle)) std::this_thread::yield();
}

CASE(stream, order, "A stream runs its operations in order.") {
  const auto stream = NewStream();
  constexpr uint64_t kSteps = 32;
  constexpr uint64_t kSize = 256;
  const Bytes data = Noise(kSteps * kSize, 1);
  const Buffer source = PinnedWith(data);
  const Buffer destination = PinnedWith(Bytes(data.size()));
  const Buffer first = NewBuffer(kSize);
  const Buffer second = NewBuffer(kSize);
  KeepBusy(stream);
  for (uint64_t at = 0; at < data.size(); at += kSize) {
    Fill(stream, first, 0);
    Copy(stream, first, source.Part(at, kSize));
    Copy(stream, second, first);
    Copy(stream, destination.Part(at, kSize), second);
  }
  Synchronize(stream);
  ExpectBytes(Peek(destination), data, "what passed through one buffer");
}

CASE(stream, synchronize, "When Stream_Synchronize returns, all is done.") {
  const auto stream = NewStream();
  const Parcel parcel;
  parcel.SendAndFetchSlowly(stream);
  Synchronize(stream);
  parcel.ExpectBack("after the wait");
}

CASE(stream, query, "Work finishes unasked, and only then is it done.") {
  const auto stream = NewStream();
  EXPECT(IsDone(stream));
  const Parcel parcel;
  const Gate gate(stream);
  parcel.SendAndFetchSlowly(stream);
  EXPECT(!IsDone(stream));
  gate.Open();
  Poll<SE_Stream>(stream);
  parcel.ExpectBack("once the stream was done");
}

CASE(stream, host_function,
     "A host function runs after earlier work, and before later work.") {
  const auto stream = NewStream();
  const Parcel parcel;
  const Counter calls;
  parcel.SendAndFetchSlowly(stream);
  Call(stream, [&, caller = std::this_thread::get_id()] {
    EXPECT(std::this_thread::get_id() != caller);
    parcel.ExpectBack("in the host function");
    Counter::Count(calls.data());
  });
  Fill(stream, parcel.device, 0);
  parcel.Fetch(stream);
  Synchronize(stream);
  EXPECT_EQ(calls.value(), 1);
  ExpectBytes(Peek(parcel.destination), Bytes(4096), "after it");
}

CASE(stream, independent, "Blocked host functions stall no other stream.") {
  std::vector<Owned<SE_Stream>> blocked;
  std::vector<Gate> gates;
  for (int index = 0; index < 24; ++index) {
    blocked.push_back(NewStream());
    gates.emplace_back(blocked.back()).AwaitArrival();
  }
  const auto stream = NewStream();
  const Parcel parcel;
  parcel.Send(stream);
  parcel.Fetch(stream);
  Synchronize(stream);
  parcel.ExpectBack("on the free stream");
  for (const Gate& gate : gates) gate.Open();
}

CASE(stream, timeout,
     "A wait that expires names the stuck work, and harms nothing.") {
  const auto stream = NewStream();
  const Gate gate(stream);
  const auto event = Record(stream);
  for (const Failure& expired :
       {GIVES(SE_DEADLINE_EXCEEDED, Stream_Synchronize(stream, 0)),
        GIVES(SE_DEADLINE_EXCEEDED, Stream_Synchronize(stream, kMillisecond)),
        GIVES(SE_DEADLINE_EXCEEDED, Event_Synchronize(event, kMillisecond)),
        GIVES(SE_DEADLINE_EXCEEDED,
              Executor_SynchronizeAll(Executor(), kMillisecond))}) {
    EXPECT_EQ(expired.flags, SE_ERROR_WAIT_EXPIRED);
    ExpectMention(expired.message, "gate");
  }
  OK(Stream_Status(stream));
  gate.Open();
  Synchronize(stream);
}

CASE(stream, own_wait, "A host function cannot wait for its own stream.") {
  const auto stream = NewStream();
  const Counter calls;
  Call(stream, [&] {
    GIVES(SE_FAILED_PRECONDITION, Stream_Synchronize(stream, Patience()));
    Counter::Count(calls.data());
  });
  Synchronize(stream);
  EXPECT_EQ(calls.value(), 1);
}

CASE(stream, bound, "At its bound, a stream refuses work and stays healthy.") {
  auto options = Sized<SE_StreamOptions>();
  options.max_pending = 4;
  options.enqueue_timeout_ns = kMillisecond;
  Owned<SE_Stream> stream;
  OK(Stream_Create(Executor(), &options, stream.out()));
  const Buffer buffer = NewBuffer(64);
  const Gate gate(stream);
  for (uint8_t value = 1; value <= 3; ++value) Fill(stream, buffer, value);
  GIVES(SE_RESOURCE_EXHAUSTED, Stream_Fill(stream, buffer, "x", 1, nullptr));
  gate.Open();
  Synchronize(stream);
  ExpectBytes(Read(buffer), Repeated(64, 3), "the last fill to be accepted");
}

CASE(stream, long_queue, "Thousands of operations pass a small bound.") {
  auto options = Sized<SE_StreamOptions>();
  options.max_pending = 64;
  options.enqueue_timeout_ns = Patience();
  Owned<SE_Stream> stream;
  OK(Stream_Create(Executor(), &options, stream.out()));
  const Bytes data = Noise(2000, 1);
  const Buffer buffer = NewBuffer(data.size());
  for (uint64_t at = 0; at < data.size(); ++at) {
    Fill(stream, buffer.Part(at, 1), data[at]);
  }
  Synchronize(stream);
  ExpectBytes(Read(buffer), data, "the buffer");
}

CASE(stream, priorities, "Streams of every priority work.") {
  auto options = Sized<SE_StreamOptions>();
  options.name = "ranked";
  for (options.priority = SE_PRIORITY_LOW; options.priority <= SE_PRIORITY_HIGH;
       ++options.priority) {
    Owned<SE_Stream> stream;
    OK(Stream_Create(Executor(), &options, stream.out()));
    auto info = Sized<SE_StreamInfo>();
    OK(Stream_Describe(stream, &info));
    EXPECT(info.priority == options.priority);
    ExpectMention(info.name, "ranked");
    ExpectMention(info.device, Device().name);
    uint32_t same = 0;
    OK(Stream_IsSameSharedMemoryLocation(stream, NewStream(), &same));
    EXPECT_EQ(same, 1);
    const Parcel parcel;
    parcel.Send(stream);
    parcel.Fetch(stream);
    Synchronize(stream);
    parcel.ExpectBack("after the wait");
  }
}

CASE(stream, release, "Releasing a stream neither waits nor cancels.") {
  auto stream = NewStream();
  const Parcel parcel;
  const Gate gate(stream);
  parcel.SendAndFetchSlowly(stream);
  stream.Release();
  gate.Open();
  OK(Executor_SynchronizeAll(Executor(), Patience()));
  parcel.ExpectBack("after Executor_SynchronizeAll");
}

CASE(stream, threads, "Any threads may use the device, and one stream.") {
  const auto shared = NewStream();
  const auto work = [&](uint32_t seed) {
    for (uint32_t round = 0; round < 25; ++round) {
      const auto own = NewStream();
      const Bytes data = Noise(1000 + round, seed * 100 + round);
      Bytes back(data.size());
      const Buffer buffer = NewBuffer(data.size());
      OK(Stream_CopyFromHost(own, buffer, data.data(), data.size(), nullptr));
      OK(Stream_WaitStream(shared, own, nullptr));
      OK(Stream_CopyToHost(shared, back.data(), back.size(), buffer, nullptr));
      Synchronize(shared);
      ExpectBytes(back, data, "a thread's own bytes");
    }
  };
  const std::array threads = {std::jthread(work, 1), std::jthread(work, 2),
                              std::jthread(work, 3), std::jthread(work, 4)};
}

CASE(event, never_recorded, "An event that was never recorded is complete.") {
  const auto stream = NewStream();
  const auto event = NewEvent();
  EXPECT(IsDone(event));
  OK(Event_Synchronize(event, 0));
  OK(Stream_WaitEvent(stream, event, nullptr));
  Synchronize(stream);
}

CASE(event, completes_after_work,
     "An event is complete only when the work before it has finished.") {
  auto stream = NewStream();
  const Parcel parcel;
  parcel.SendAndFetchSlowly(stream);
  const auto event = Record(stream);
  stream.Release();
  Poll<SE_Event>(event);
  parcel.ExpectBack("once the event was complete");
}

CASE(event, ignores_later_work, "An event does not wait for later work.") {
  const auto stream = NewStream();
  const Parcel parcel;
  parcel.SendAndFetchSlowly(stream);
  const auto event = Record(stream);
  const Gate gate(stream);
  OK(Event_Synchronize(event, Patience()));
  parcel.ExpectBack("after the wait");
  gate.Open();
}

CASE(event, orders_streams, "Work behind a wait starts after the event.") {
  const auto producer = NewStream();
  const auto consumer = NewStream();
  const Parcel parcel;
  KeepBusy(producer);
  parcel.Send(producer);
  OK(Stream_WaitEvent(consumer, Record(producer), nullptr));
  parcel.Fetch(consumer);
  Synchronize(consumer);
  parcel.ExpectBack("what the waiting stream read");
}

CASE(event, held_back,
     "A wait holds for work that is behind a host function.") {
  const auto producer = NewStream();
  const auto consumer = NewStream();
  const Parcel parcel;
  const Gate gate(producer);
  KeepBusy(producer);
  parcel.Send(producer);
  OK(Stream_WaitStream(consumer, producer, nullptr));
  parcel.Fetch(consumer);
  GIVES(SE_DEADLINE_EXCEEDED, Stream_Synchronize(consumer, kMillisecond));
  gate.Open();
  Synchronize(consumer);
  parcel.ExpectBack("what the waiting stream read");
}

CASE(event, recorded_again, "A wait keeps the record that it saw.") {
  const auto gated = NewStream();
  const auto early = NewStream();
  const auto late = NewStream();
  const Gate gate(gated);
  const auto event = Record(gated);
  OK(Stream_WaitEvent(early, event, nullptr));
  OK(Stream_RecordEvent(NewStream(), event));
  OK(Stream_WaitEvent(late, event, nullptr));
  OK(Stream_RecordEvent(gated, event));
  Synchronize(late);
  EXPECT(!IsDone(early));
  gate.Open();
  Synchronize(early);
}

// Each step is on the other stream, and needs the step before.
void CheckRelay(const std::array<SE_Stream*, 2>& streams) {
  constexpr uint64_t kSteps = 40;
  const Bytes data = Noise(64, 1);
  const Buffer track = BufferWith(Overlay(Bytes(64 * (kSteps + 1)), 0, data));
  const auto event = NewEvent();
  KeepBusy(streams[0]);
  for (uint64_t step = 0; step < kSteps; ++step) {
    SE_Stream* stream = streams[step % 2];
    OK(Stream_WaitEvent(stream, event, nullptr));
    Copy(stream, track.Part(64 * (step + 1), 64), track.Part(64 * step, 64));
    OK(Stream_RecordEvent(stream, event));
  }
  OK(Event_Synchronize(event, Patience()));
  ExpectBytes(Read(track.Part(64 * kSteps, 64)), data, "the end of the relay");
}

CASE(event, relay, "One event can pass work to and fro between streams.") {
  CheckRelay({NewStream(), NewStream()});
}

CASE(event, other_driver, "Events work across drivers.") {
  CheckRelay({NewStream(), NewStream(Open("host:0"))});
}

CASE(callback, runs_once, "A callback runs once, after the work, unasked.") {
  const auto stream = NewStream();
  const Parcel parcel;
  Completion of_stream;
  Completion of_event;
  const Gate gate(stream);
  parcel.SendAndFetchSlowly(stream);
  OK(Stream_AddCallback(stream, Completion::Callback, &of_stream,
                        Completion::Destructor));
  OK(Event_AddCallback(Record(stream), Completion::Callback, &of_event,
                       Completion::Destructor));
  gate.AwaitArrival();
  EXPECT_EQ(of_stream.calls() + of_event.calls(), 0);
  gate.Open();
  of_stream.Await(SE_OK);
  parcel.ExpectBack("when the callback came");
  of_event.Await(SE_OK);
}

CASE(callback, holds_nothing, "A callback that blocks holds no stream.") {
  const auto stream = NewStream();
  Counter steps;
  const SE_CallbackFn block = [](void* data, SE_Code, const SE_Error*) {
    const Counter counter = *static_cast<Counter*>(data);
    Counter::Count(counter.data());
    counter.Await(2, "the stream's later work");
  };
  OK(Stream_AddCallback(stream, block, &steps, nullptr));
  steps.Await(1, "the callback");
  Fill(stream, NewBuffer(64), 1);
  Synchronize(stream);
  Counter::Count(steps.data());
}

Owned<SE_Timer> NewTimer() {
  Owned<SE_Timer> timer;
  OK(Timer_Create(Executor(), timer.out()));
  return timer;
}

CASE(timer, nanoseconds,
     "A timer gives the time that passed, in nanoseconds.") {
  using Clock = std::chrono::steady_clock;
  constexpr uint64_t kPause = 20 * kMillisecond;
  const auto stream = NewStream();
  const auto timer = NewTimer();
  const Clock::time_point begin = Clock::now();
  OK(Stream_StartTimer(stream, timer));
  Call(stream,
       [] { std::this_thread::sleep_for(std::chrono::nanoseconds(+kPause)); });
  OK(Stream_StopTimer(stream, timer));
  uint64_t elapsed = 0;
  OK(Timer_Elapsed(timer, Patience(), &elapsed));
  const uint64_t outside = (Clock::now() - begin) / std::chrono::nanoseconds(1);
  // The two clocks need only roughly agree.
  if (elapsed < kPause / 2 || elapsed > 2 * outside) {
    Fail("the timer gave " + std::to_string(elapsed) + " ns for between " +
         std::to_string(kPause) + " and " + std::to_string(outside));
  }
}

CASE(timer, states, "A timer is ready only after its stop has been reached.") {
  const auto stream = NewStream();
  const auto timer = NewTimer();
  uint64_t elapsed = 0;
  GIVES(SE_FAILED_PRECONDITION, Stream_StopTimer(stream, timer));
  for (int round = 0; round < 2; ++round) {
    OK(Stream_StartTimer(stream, timer));
    GIVES(SE_FAILED_PRECONDITION, Timer_Elapsed(timer, 0, &elapsed));
    GIVES(SE_FAILED_PRECONDITION, Stream_StopTimer(NewStream(), timer));
    const Gate gate(stream);
    KeepBusy(stream);
    OK(Stream_StopTimer(stream, timer));
    const Failure early =
        GIVES(SE_DEADLINE_EXCEEDED, Timer_Elapsed(timer, 0, &elapsed));
    EXPECT_EQ(early.flags, SE_ERROR_WAIT_EXPIRED);
    gate.Open();
    OK(Timer_Elapsed(timer, Patience(), &elapsed));
    EXPECT(elapsed > 0);
  }
}

}  // namespace
}  // namespace se::conformance
