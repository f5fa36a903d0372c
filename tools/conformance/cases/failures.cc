// How a failure sticks, spreads and is contained.
#include "conformance/fixture.h"

namespace se::conformance {
namespace {

void ExpectCulprit(const Failure& failure) {
  ExpectMention(failure.message, "culprit");
  ExpectMention(failure.message, "bad row");
  EXPECT_EQ(failure.native_code, 42);
  EXPECT_EQ(failure.flags, 0);
}

CASE(failure, sticks,
     "The first failure sticks to its stream, and names the operation.") {
  const auto stream = NewStream();
  EnqueueFailure(stream);
  const auto event = Record(stream);
  uint32_t done = 0;
  ExpectCulprit(GIVES(SE_DATA_LOSS, Stream_Synchronize(stream, Patience())));
  OK(Stream_Abort(stream, SE_ABORTED, "too late"));
  ExpectCulprit(GIVES(SE_DATA_LOSS, Stream_Status(stream)));
  ExpectCulprit(GIVES(SE_DATA_LOSS, Stream_Query(stream, &done)));
  ExpectCulprit(GIVES(SE_DATA_LOSS, Event_Query(event, &done)));
  ExpectCulprit(
      GIVES(SE_DATA_LOSS, Executor_SynchronizeAll(Executor(), Patience())));
}

CASE(failure, skips_the_rest,
     "Work before a failure runs; work after it is skipped and released.") {
  const auto stream = NewStream();
  const Buffer buffer = BufferWith(Bytes(20));
  const Counter released;
  auto options = Sized<SE_OpOptions>();
  options.destructor = Counter::Count;
  options.destructor_data = released.data();
  Owned<SE_Event> before;
  for (uint64_t at = 0; at < 20; ++at) {
    if (at == 6) {
      before = Record(stream);
      EnqueueFailure(stream);
    }
    if (at == 12) GIVES(SE_DATA_LOSS, Stream_Synchronize(stream, Patience()));
    OK(Stream_Fill(stream, buffer.Part(at, 1), "x", 1, &options));
  }
  released.Await(20, "the destructors of all operations");
  GIVES(SE_DATA_LOSS, Stream_Synchronize(stream, Patience()));
  OK(Event_Synchronize(before, Patience()));
  ExpectBytes(Read(buffer), Overlay(Bytes(20), 0, Repeated(6, 'x')),
              "one byte for each operation");
}

CASE(failure, spreads,
     "A failure passes through events to waiters, and to nobody else.") {
  const auto source = NewStream();
  const auto waiter = NewStream();
  const auto second_waiter = NewStream();
  const auto unrelated = NewStream();
  const Buffer buffer = BufferWith(Bytes(3));
  const Gate gate(source);
  EnqueueFailure(source);
  OK(Stream_WaitEvent(waiter, Record(source), nullptr));
  Fill(waiter, buffer.Part(0, 1), 1);
  OK(Stream_WaitStream(second_waiter, waiter, nullptr));
  Fill(second_waiter, buffer.Part(1, 1), 2);
  gate.Open();
  ExpectCulprit(GIVES(SE_DATA_LOSS, Stream_Synchronize(waiter, Patience())));
  ExpectCulprit(
      GIVES(SE_DATA_LOSS, Stream_Synchronize(second_waiter, Patience())));
  Fill(unrelated, buffer.Part(2, 1), 3);
  Synchronize(unrelated);
  ExpectBytes(Read(buffer), {0, 0, 3}, "one byte for each stream");
}

CASE(failure, order_only,
     "SE_OP_ORDER_ONLY takes the order, not the failure.") {
  const auto source = NewStream();
  const auto waiter = NewStream();
  const Buffer buffer = BufferWith(Bytes(64));
  const Gate gate(source);
  EnqueueFailure(source);
  auto options = Sized<SE_OpOptions>();
  options.flags = SE_OP_ORDER_ONLY;
  OK(Stream_WaitStream(waiter, source, &options));
  Fill(waiter, buffer, 1);
  EXPECT(!IsDone(waiter));
  gate.Open();
  Synchronize(waiter);
  ExpectBytes(Read(buffer), Repeated(64, 1), "the waiter's fill");
  ExpectCulprit(GIVES(SE_DATA_LOSS, Stream_Status(source)));
}

CASE(failure, skips_waits, "A failed stream skips its waits too.") {
  const auto gated = NewStream();
  const auto stream = NewStream();
  const Gate gate(gated);
  EnqueueFailure(stream);
  OK(Stream_WaitStream(stream, gated, nullptr));
  GIVES(SE_DATA_LOSS, Stream_Synchronize(stream, Patience()));
  gate.Open();
}

CASE(failure, reaches_observers, "Callbacks and timers get the failure.") {
  const auto stream = NewStream();
  Owned<SE_Timer> timer;
  OK(Timer_Create(Executor(), timer.out()));
  OK(Stream_StartTimer(stream, timer));
  EnqueueFailure(stream);
  OK(Stream_StopTimer(stream, timer));
  Completion completion;
  OK(Stream_AddCallback(stream, Completion::Callback, &completion,
                        Completion::Destructor));
  ExpectMention(completion.Await(SE_DATA_LOSS), "bad row");
  uint64_t elapsed = 0;
  ExpectCulprit(
      GIVES(SE_DATA_LOSS, Timer_Elapsed(timer, Patience(), &elapsed)));
}

CASE(failure, is_no_timeout, "Work that fails is told from an expired wait.") {
  const auto stream = NewStream();
  const SE_HostFn fail = [](void*, SE_Error* error) {
    error->flags = SE_ERROR_WAIT_EXPIRED | SE_ERROR_DEVICE_LOST;
    return SE_DEADLINE_EXCEEDED;
  };
  OK(Stream_EnqueueHostFunction(stream, fail, nullptr, nullptr));
  const Failure failure =
      GIVES(SE_DEADLINE_EXCEEDED, Stream_Synchronize(stream, Patience()));
  EXPECT_EQ(failure.flags, 0);
}

CASE(abort, skips_pending_work,
     "Aborting skips the work that has not reached the device.") {
  const auto stream = NewStream();
  const Buffer buffer = BufferWith(Bytes(64));
  const Gate gate(stream);
  Fill(stream, buffer, 1);
  GIVES(SE_INVALID_ARGUMENT, Stream_Abort(stream, SE_OK, nullptr));
  OK(Stream_Abort(stream, SE_CANCELLED, "second thoughts"));
  GIVES(SE_CANCELLED, Stream_Status(stream));
  gate.Open();
  const Failure failure =
      GIVES(SE_CANCELLED, Stream_Synchronize(stream, Patience()));
  ExpectMention(failure.message, "second thoughts");
  ExpectBytes(Read(buffer), Bytes(64), "the buffer of the skipped fill");
}

CASE(abort, ends_a_wait, "Aborting frees a stream from what it waits for.") {
  const auto gated = NewStream();
  const auto stream = NewStream();
  const Gate gate(gated);
  OK(Stream_WaitStream(stream, gated, nullptr));
  OK(Stream_Abort(stream, SE_CANCELLED, nullptr));
  GIVES(SE_CANCELLED, Stream_Synchronize(stream, Patience()));
  gate.Open();
  Synchronize(gated);
}

CASE(abort, waits_for_the_device,
     "Aborted work is over only when the device has let go of its memory.") {
  const auto stream = NewStream();
  const auto next = NewStream();
  const Buffer buffer = NewBuffer(4096);
  KeepBusy(stream);
  Copy(stream, buffer, PinnedWith(Repeated(4096, 1)));
  OK(Stream_Abort(stream, SE_CANCELLED, nullptr));
  GIVES(SE_CANCELLED, Stream_Synchronize(stream, Patience()));
  Fill(next, buffer, 2);
  KeepBusy(next);
  Synchronize(next);
  ExpectBytes(Read(buffer), Repeated(4096, 2), "the buffer");
}

}  // namespace
}  // namespace se::conformance
