// The floor for handing work to another thread: a ring with one producer and
// one consumer, which never sleep and check nothing.
#include <array>
#include <atomic>
#include <thread>

#include "side.h"
#include "stream_cases.h"

namespace se::bench {
namespace {

// Yields now and then, for there may be more threads than cores.
template <typename Done>
void SpinUntil(Done done) {
  for (uint32_t polls = 1; !done(); ++polls) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
    if (polls % 64 == 0) std::this_thread::yield();
  }
}

// done_ <= pushed_ <= done_ + kSlots. Each is stored with release by its one
// writer, and loaded with acquire by the others.
class Stream : public PlainBuffers {
 public:
  void Call() {
    Push({[](const Work&) {}, nullptr, nullptr, 0});
  }
  void Hop(Stream& next) {
    Call();
    const auto wait = [](const Work& work) {
      static_cast<const Stream*>(work.from)->WaitUntilDone(work.count);
    };
    next.Push({wait, nullptr, this, next_});
  }
  void Wait() const { WaitUntilDone(next_); }
  void Copy(const Buffer& to, const Buffer& from) {
    const auto copy = [](const Work& work) {
      std::memcpy(work.to, work.from, work.count);
    };
    Push({copy, to.data(), from.data(), to.size()});
  }

 private:
  static constexpr uint64_t kSlots = 1 << 14;

  struct Work {
    void (*run)(const Work&);
    void* to;
    const void* from;
    uint64_t count;
  };

  void WaitUntilDone(uint64_t count) const {
    SpinUntil([&] { return done_.load(std::memory_order_acquire) >= count; });
  }

  void Push(const Work& work) {
    // Making room for half a ring at once keeps off the consumer's cache line.
    if (next_ % (kSlots / 2) == 0 && next_ >= kSlots) {
      WaitUntilDone(next_ - kSlots / 2);
    }
    slots_[next_ % kSlots] = work;
    pushed_.store(++next_, std::memory_order_release);
  }

  void Consume(const std::stop_token& stop) {
    for (uint64_t done = 0; !stop.stop_requested();) {
      uint64_t pushed = 0;
      SpinUntil([&] {
        pushed = pushed_.load(std::memory_order_acquire);
        return pushed != done || stop.stop_requested();
      });
      while (done < pushed) {
        const Work& work = slots_[done % kSlots];
        work.run(work);
        done_.store(++done, std::memory_order_release);
      }
    }
  }

  alignas(128) std::array<Work, kSlots> slots_;
  alignas(128) uint64_t next_ = 0;
  alignas(128) std::atomic<uint64_t> pushed_ = 0;
  alignas(128) std::atomic<uint64_t> done_ = 0;
  alignas(128) std::jthread consumer_{
      [this](const std::stop_token& stop) { Consume(stop); }};
};

}  // namespace

Side ThisSide() {
  return {
      .cases =
          {
              {"enqueue", Enqueue<Stream>},
              {"round_trip", RoundTrip<Stream>},
              {"round_trip_idle", RoundTripIdle<Stream>},
              {"event_hop", EventHop<Stream>},
              {"copy_4k", Copy4k<Stream>},
          },
  };
}

}  // namespace se::bench
