// XLA's host stream and TensorFlow's BFC allocator.
#include <memory>
#include <utility>

#include "allocator_cases.h"
#include "load_cases.h"
#include "side.h"
#include "stream_cases.h"
#include "tensorflow/c/c_api.h"
#include "xla/stream_executor/host/host_platform.h"
#include "xla/stream_executor/stream.h"
#include "xla/stream_executor/stream_executor.h"
#include "xla/tsl/framework/bfc_allocator.h"

namespace se::bench {
namespace {

namespace xse = stream_executor;

void Check(const absl::Status& status) {
  if (!status.ok()) Fail(status.ToString());
}

template <typename T>
T Checked(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

xse::StreamExecutor& Executor() {
  static xse::host::HostPlatform platform;
  return *Checked(platform.ExecutorForDevice(0));
}

class Stream {
 public:
  using Buffer = xse::DeviceMemoryBase;

  void Call() {
    Check(stream_->DoHostCallbackWithStatus([] { return absl::OkStatus(); }));
  }
  // A host event can be recorded only once. This makes one inside, and is
  // cheaper than creating an Event for each hop.
  void Hop(Stream& next) {
    Call();
    Check(next.stream_->WaitFor(stream_.get()));
  }
  void Wait() { Check(stream_->BlockHostUntilDone()); }

  static Buffer Allocate(size_t size, char fill) {
    Buffer buffer = Executor().Allocate(size, /*memory_space=*/0);
    Require(!buffer.is_null(), "out of memory");
    std::memset(buffer.opaque(), fill, size);
    return buffer;
  }
  void Copy(Buffer to, const Buffer& from) {
    Check(stream_->Memcpy(&to, from, from.size()));
  }
  static char LastByte(const Buffer& buffer) {
    return static_cast<const char*>(buffer.opaque())[buffer.size() - 1];
  }

 private:
  std::unique_ptr<xse::Stream> stream_ = Checked(Executor().CreateStream());
};

class Regions final : public tsl::SubAllocator {
 public:
  Regions() : SubAllocator({}, {}) {}

  void* Alloc(size_t alignment, size_t size, size_t* received) override {
    *received = size;
    return std::aligned_alloc(alignment, size);
  }
  void Free(void* region, size_t /*size*/) override { std::free(region); }
  bool SupportsCoalescing() const override { return false; }
};

class Heap {
 public:
  using Block = void*;

  void Allocate(size_t size, Block& block) {
    block = bfc_.AllocateRaw(tsl::Allocator::kAllocatorAlignment, size);
    Require(block != nullptr, "out of memory");
  }
  void Free(Block block) { bfc_.DeallocateRaw(block); }

 private:
  static constexpr size_t kLimit = size_t{64} << 30;

  tsl::BFCAllocator bfc_{std::make_unique<Regions>(), kLimit, "bench", {}};
};

std::string Version() { return std::string("TensorFlow ") + TF_Version(); }

}  // namespace

Side ThisSide() {
  return {
      .version = Version,
      .cases =
          {
              {"enqueue", Enqueue<Stream>},
              {"round_trip", RoundTrip<Stream>},
              {"round_trip_idle", RoundTripIdle<Stream>},
              {"event_hop", EventHop<Stream>},
              {"copy_4k", Copy4k<Stream>},
              {"copy_64m", Copy64m<Stream>},
              {"alloc", Alloc<Heap>},
              {"alloc_2_threads", AllocOnTwoThreads<Heap>},
              {"alloc_10k_live", Alloc10kLive<Heap>},
              {"round_trip_tail", RoundTripTail<Stream>},
              {"paced", Paced<Stream>},
              {"neighbours", PacedAmongNeighbours<Stream>},
              {"live_buffers", LiveBuffers<Heap>},
              {"alloc_size", AllocOfSize<Heap>},
          },
  };
}

}  // namespace se::bench
