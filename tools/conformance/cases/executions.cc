// Stream pools and executions.
#include "conformance/fixture.h"

namespace se::conformance {
namespace {

// A pool, and a tracker for the work on its streams.
class Service {
 public:
  Service() {
    OK(StreamPool_Create(Executor(), nullptr, pool_.out()));
    OK(Tracker_Create(tracker_.out()));
  }

  SE_Tracker* tracker() const { return tracker_; }

  // The count goes to Register, or must be released.
  SE_Stream* Borrow() const {
    SE_Stream* stream = nullptr;
    OK(StreamPool_Borrow(pool_, SE_PRIORITY_NORMAL, &stream));
    return stream;
  }

  SE_StreamPoolStats stats() const {
    auto stats = Sized<SE_StreamPoolStats>();
    OK(StreamPool_GetStats(pool_, &stats));
    return stats;
  }

  Owned<SE_Execution> Register(const std::vector<SE_Stream*>& streams,
                               const SE_DeviceMemoryBase* result = nullptr) {
    auto options = Sized<SE_ExecutionOptions>();
    options.label = "request";
    options.streams = streams.data();
    options.stream_count = streams.size();
    options.results = result;
    options.result_count = result != nullptr ? 1 : 0;
    uint64_t id = 0;
    OK(Tracker_Register(tracker_, &options, &id));
    Owned<SE_Execution> execution;
    OK(Tracker_Resolve(tracker_, id, execution.out()));
    return execution;
  }

 private:
  Owned<SE_StreamPool> pool_;
  Owned<SE_Tracker> tracker_;
};

CASE(execution, pool, "A pool lends only streams that are idle and healthy.") {
  const Service service;
  SE_Stream* busy = service.Borrow();
  const Gate gate(busy);
  OK(Handle_Release(busy));
  GIVES(SE_INVALID_ARGUMENT, Stream_Status(busy));
  SE_Stream* failed = service.Borrow();
  EnqueueFailure(failed);
  GIVES(SE_DATA_LOSS, Stream_Synchronize(failed, Patience()));
  OK(Handle_Release(failed));
  gate.Open();
  OK(Executor_SynchronizeAll(Executor(), Patience()));
  for (int round = 0; round < 5; ++round) {
    SE_Stream* stream = service.Borrow();
    Fill(stream, NewBuffer(64), 1);
    Synchronize(stream);
    OK(Handle_Release(stream));
  }
  EXPECT_EQ(service.stats().created, 2);
  EXPECT_EQ(service.stats().borrowed, 0);
}

CASE(execution, results,
     "An execution is done when all its streams are, and keeps its results.") {
  Service service;
  SE_Stream* quick = service.Borrow();
  SE_Stream* gated = service.Borrow();
  Buffer buffer = NewBuffer(128);
  Fill(quick, buffer.Part(0, 64), 1);
  const Gate gate(gated);
  Fill(gated, buffer.Part(64, 64), 2);
  const auto execution = service.Register({quick, gated}, buffer);
  buffer.Free();
  uint32_t done = 1;
  OK(Execution_Query(execution, &done));
  EXPECT_EQ(done, 0);
  Owned<SE_Text> list;
  OK(Tracker_List(service.tracker(), list.out()));
  ExpectMention(TextOf(list), "gate");
  OK(Tracker_Unregister(service.tracker(), 1));
  GIVES(SE_NOT_FOUND, Tracker_Unregister(service.tracker(), 1));
  Completion completion;
  OK(Execution_AddCallback(execution, Completion::Callback, &completion,
                           Completion::Destructor));
  gate.Open();
  OK(Execution_BlockUntilDone(execution, Patience()));
  completion.Await(SE_OK);
  GIVES(SE_OUT_OF_RANGE, Execution_GetResult(execution, 1, &buffer));
  OK(Execution_GetResult(execution, 0, &buffer));
  ExpectBytes(Read(buffer), Overlay(Repeated(128, 1), 64, Repeated(64, 2)),
              "the result");
}

CASE(execution, failure,
     "An execution waits for every stream, and gives the first failure.") {
  Service service;
  SE_Stream* gated = service.Borrow();
  SE_Stream* failing = service.Borrow();
  const Gate gate(gated);
  EnqueueFailure(failing);
  const auto execution = service.Register({gated, failing});
  GIVES(SE_DEADLINE_EXCEEDED,
        Execution_BlockUntilDone(execution, kMillisecond));
  gate.Open();
  const Failure failure =
      GIVES(SE_DATA_LOSS, Execution_BlockUntilDone(execution, Patience()));
  ExpectMention(failure.message, "culprit");
}

CASE(execution, cancel, "Cancelling skips the work that is left.") {
  Service service;
  SE_Stream* stream = service.Borrow();
  const Buffer buffer = BufferWith(Bytes(64));
  const Gate gate(stream);
  Fill(stream, buffer, 1);
  const auto execution = service.Register({stream});
  OK(Execution_Cancel(execution));
  gate.Open();
  GIVES(SE_CANCELLED, Execution_BlockUntilDone(execution, Patience()));
  ExpectBytes(Read(buffer), Bytes(64), "the buffer of the skipped fill");
}

CASE(execution, profile, "A profile accounts for the execution's work.") {
  Service service;
  SE_Stream* stream = service.Borrow();
  Buffer scratch;
  OK(Stream_AllocateTemporary(stream, kMiB, 1, nullptr, &scratch));
  Fill(stream, scratch, 1);
  Copy(stream, PinnedWith(Bytes(kMiB)), scratch);
  scratch.Free();
  const auto execution = service.Register({stream});
  OK(Execution_BlockUntilDone(execution, Patience()));
  auto profile = Sized<SE_Profile>();
  OK(Execution_GetProfile(execution, &profile));
  EXPECT_EQ(profile.is_final, 1);
  EXPECT_EQ(profile.operations, 2);
  EXPECT_EQ(profile.bytes_moved, kMiB);
  EXPECT_EQ(profile.compute_ns, 0);
  EXPECT(profile.transfer_ns > 0);
  EXPECT(profile.peak_temporary_bytes >= kMiB);
  EXPECT(profile.queued_ns <= profile.start_ns);
  EXPECT(profile.start_ns <= profile.end_ns);
}

}  // namespace
}  // namespace se::conformance
