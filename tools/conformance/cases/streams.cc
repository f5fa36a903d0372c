// Streams: their order, waits and bounds.
#include <array>
#include <thread>

#include "conformance/fixture.h"

namespace se::conformance {
namespace {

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

}  // namespace
}  // namespace se::conformance
