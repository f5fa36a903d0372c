// Events, callbacks and timers.
#include <array>
#include <thread>

#include "conformance/fixture.h"

namespace se::conformance {
namespace {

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

CASE(event, web, "Work spread over streams gives what one stream would.") {
  constexpr uint64_t kSize = 512;
  const std::array streams = {NewStream(), NewStream(), NewStream(),
                              NewStream(Open("host:0"))};
  struct Cell {
    Bytes expected;
    Buffer buffer;
    Owned<SE_Event> last_use = NewEvent();
  };
  std::array<Cell, 8> cells;
  for (uint32_t index = 0; index < cells.size(); ++index) {
    Cell& cell = cells[index];
    cell.expected = Noise(kSize, index);
    cell.buffer = (index < 6 ? BufferWith : PinnedWith)(cell.expected);
  }
  const Bytes dice = Noise(3000, 99);
  for (auto die = dice.begin(); die != dice.end(); die += 6) {
    SE_Stream* stream = streams[die[0] % streams.size()];
    Cell& to = cells[die[1] % cells.size()];
    Cell& from = cells[(die[1] + 1 + die[2] % 7) % cells.size()];
    const uint64_t at = die[3];
    const uint64_t size = 1 + die[4] % 64;
    for (Cell* cell : {&to, &from}) {
      OK(Stream_WaitEvent(stream, cell->last_use, nullptr));
    }
    if (die[5] % 4 == 0) {
      Fill(stream, to.buffer.Part(at, size), die[5]);
      to.expected = Overlay(to.expected, at, Repeated(size, die[5]));
    } else {
      Copy(stream, to.buffer.Part(at, size), from.buffer.Part(die[5], size));
      to.expected =
          Overlay(to.expected, at, PartOf(from.expected, die[5], size));
    }
    if (die[5] % 16 == 1) Call(stream, [] {});
    for (Cell* cell : {&to, &from})
      OK(Stream_RecordEvent(stream, cell->last_use));
  }
  for (const Cell& cell : cells) {
    OK(Event_Synchronize(cell.last_use, Patience()));
    ExpectBytes(Read(cell.buffer), cell.expected, "one of eight buffers");
  }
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
