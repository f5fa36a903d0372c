// The cost of an operation, through the table, beside the usual way to build a
// stream: a thread with a mutex and a condition variable.
#include <benchmark/benchmark.h>

#include <condition_variable>
#include <cstring>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "harness.h"

namespace se::bench {
namespace {

class Flag {
 public:
  void Set() {
    const std::lock_guard lock(mutex_);
    set_ = true;
    changed_.notify_all();
  }
  void Wait() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return set_; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool set_ = false;
};

class MutexStream {
 public:
  MutexStream() : thread_([this] { Work(); }) {}
  ~MutexStream() {
    Enqueue(nullptr);
    thread_.join();
  }

  void Call() {
    Enqueue([] {});
  }
  void Copy(size_t size) {
    if (from_.size() != size) from_ = to_ = std::vector<char>(size, 1);
    Enqueue([this] { std::memcpy(to_.data(), from_.data(), from_.size()); });
  }
  void WaitFor(MutexStream& other) {
    auto event = std::make_shared<Flag>();
    other.Enqueue([event] { event->Set(); });
    Enqueue([event] { event->Wait(); });
  }
  void Synchronize() {
    Flag done;
    Enqueue([&done] { done.Set(); });
    done.Wait();
  }

 private:
  void Enqueue(std::function<void()> work) {
    {
      const std::lock_guard lock(mutex_);
      queue_.push_back(std::move(work));
    }
    changed_.notify_one();
  }
  // Takes the whole backlog at once, which is this design at its best.
  void Work() {
    for (std::deque<std::function<void()>> batch;; batch.clear()) {
      {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [this] { return !queue_.empty(); });
        batch.swap(queue_);
      }
      for (const auto& work : batch) {
        if (!work) return;
        work();
      }
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> queue_;
  std::vector<char> from_;
  std::vector<char> to_;
  std::thread thread_;
};

class OurStream {
 public:
  OurStream() {
    Check(api_.Executor_Open(nullptr, &executor_));
    Check(api_.Stream_Create(executor_, nullptr, &stream_));
    Check(api_.Event_Create(executor_, &event_));
    Check(api_.Executor_GetAllocator(executor_, SE_MEMORY_DEVICE, &allocator_));
  }
  ~OurStream() {
    for (void* handle :
         std::initializer_list<void*>{from_.opaque, to_.opaque, allocator_,
                                      event_, stream_, executor_}) {
      if (handle != nullptr) Check(api_.Handle_Release(handle));
    }
  }

  void Call() {
    Check(api_.Stream_EnqueueHostFunction(
        stream_, [](void*, SE_Error*) { return SE_OK; }, nullptr, nullptr));
  }
  void Copy(size_t size) {
    if (from_.opaque == nullptr) {
      const char one = 1;
      for (SE_DeviceMemoryBase* memory : {&from_, &to_}) {
        Check(api_.Allocator_Allocate(allocator_, size, nullptr, memory));
        Check(api_.Stream_Fill(stream_, memory, &one, 1, nullptr));
      }
    }
    Check(api_.Stream_Copy(stream_, &to_, &from_, nullptr));
  }
  void WaitFor(OurStream& other) {
    Check(api_.Stream_RecordEvent(other.stream_, other.event_));
    Check(api_.Stream_WaitEvent(stream_, other.event_, nullptr));
  }
  void Synchronize() {
    Check(api_.Stream_Synchronize(stream_, SE_WAIT_FOREVER));
  }

 private:
  const SE_ExecutorApiFn& api_ = Api();
  SE_Executor* executor_ = nullptr;
  SE_Stream* stream_ = nullptr;
  SE_Event* event_ = nullptr;
  SE_Allocator* allocator_ = nullptr;
  SE_DeviceMemoryBase from_{};
  SE_DeviceMemoryBase to_{};
};

// Times `batch` steps and the wait for them, per step.
template <typename Stream, typename Step>
void Queued(benchmark::State& state, int batch, Stream& last, Step step) {
  step();
  last.Synchronize();
  while (state.KeepRunningBatch(batch)) {
    for (int i = 0; i < batch; ++i) step();
    last.Synchronize();
  }
}

template <typename Stream>
void Enqueue(benchmark::State& state) {
  Stream stream;
  Queued(state, 1'000'000, stream, [&] { stream.Call(); });
}

template <typename Stream>
void RoundTrip(benchmark::State& state) {
  Stream stream;
  Queued(state, 1, stream, [&] { stream.Call(); });
}

// One hop: a host function, a record, and the other stream's wait.
template <typename Stream>
void EventHop(benchmark::State& state) {
  Stream streams[2];
  int turn = 0;
  Queued(state, 20'000, streams[1], [&] {
    streams[turn].Call();
    streams[1 - turn].WaitFor(streams[turn]);
    turn = 1 - turn;
  });
  streams[0].Synchronize();
}

template <typename Stream, size_t kSize, int kBatch>
void Copy(benchmark::State& state) {
  Stream stream;
  Queued(state, kBatch, stream, [&] { stream.Copy(kSize); });
}

template <typename Stream>
void Register(const std::string& side) {
  const auto add = [&side](const char* name, void (*run)(benchmark::State&)) {
    benchmark::RegisterBenchmark((name + ("/" + side)).c_str(), run)
        ->UseRealTime()
        ->MinTime(0.1);
  };
  add("enqueue", Enqueue<Stream>);
  add("round_trip", RoundTrip<Stream>);
  add("event_hop", EventHop<Stream>);
  add("copy_4k", Copy<Stream, 4 << 10, 100'000>);
  add("copy_64m", Copy<Stream, 64 << 20, 4>);
}

}  // namespace
}  // namespace se::bench

int main(int argc, char** argv) {
  se::bench::Register<se::bench::OurStream>("ours");
  se::bench::Register<se::bench::MutexStream>("mutex");
  return se::bench::Main(argc, argv);
}
