// The work itself, on the calling thread and with no runtime.
#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "allocator_cases.h"
#include "load_cases.h"
#include "side.h"
#include "stream_cases.h"

namespace se::bench {
namespace {

void CallThroughPointer() {
  static void (*volatile const function)() = [] {};
  function();
}

struct Stream : PlainBuffers {
  static void Call() { CallThroughPointer(); }
  static void Hop(Stream& /*next*/) { Call(); }
  static void Wait() {}
  static void Copy(Buffer to, Buffer from) {
    Escape(to);  // so that it is the C library's memcpy, every time
    std::memcpy(to.data(), from.data(), to.size());
  }
};

struct Heap {
  struct Block {};

  static void Allocate(size_t /*size*/, Block&) { CallThroughPointer(); }
  static void Free(const Block&) { CallThroughPointer(); }
};

// Tuned as the example's kernel is: neighbouring bytes go to different, padded
// tables. Blocks are small enough to be counted from the core's own cache.
Figures Histogram() {
  constexpr size_t kTables = 8;
  std::vector<uint8_t> block(128 << 10);
  std::array<std::array<uint32_t, 256 + 8>, kTables> tables = {};
  const char* path = RequireVariable("BENCH_INPUT");

  const int64_t start = NowNs();
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  for (ssize_t size; (size = read(file, block.data(), block.size())) != 0;) {
    Require(size > 0, "cannot read BENCH_INPUT");
    const uint8_t* next = block.data();
    const uint8_t* const end = next + size;
    for (; next + kTables <= end; next += kTables) {
      uint64_t word = 0;
      std::memcpy(&word, next, sizeof(word));
      for (size_t i = 0; i < kTables; ++i) ++tables[i][(word >> 8 * i) & 0xff];
    }
    for (; next < end; ++next) ++tables[0][*next];
  }
  Escape(tables);
  return {{"ns", static_cast<double>(NowNs() - start)}};
}

}  // namespace

Side ThisSide() {
  return {
      .cases =
          {
              {"enqueue", Enqueue<Stream>},
              {"round_trip", RoundTrip<Stream>},
              {"event_hop", EventHop<Stream>},
              {"copy_4k", Copy4k<Stream>},
              {"copy_64m", Copy64m<Stream>},
              {"alloc", Alloc<Heap>},
              {"alloc_2_threads", AllocOnTwoThreads<Heap>},
              {"histogram", Histogram},
              {"paced", Paced<Stream>},
              {"neighbours", PacedAmongNeighbours<Stream>},
          },
  };
}

}  // namespace se::bench
