// Pools on virtual memory.
#include "conformance/fixture.h"

namespace se::conformance {
namespace {

constexpr uint64_t kPiece = 2 * SE_MAX_ALIGNMENT;

Owned<SE_Allocator> NewPagedPool() {
  Need(SE_CAN_VIRTUAL_MEMORY, "virtual memory");
  auto options = Sized<SE_AllocatorOptions>();
  options.strategy = SE_STRATEGY_POOL;
  options.checks = SE_CHECK_NONE;
  Owned<SE_Allocator> pool;
  OK(Allocator_Create(Executor(), &options, pool.out()));
  return pool;
}

CASE(pages, holes,
     "Unmapping a hole spares its neighbours, and can be undone.") {
  const auto pool = NewPagedPool();
  // One mapping, of which the middle then goes.
  Allocate(pool, 3 * kPiece).Free();
  const Buffer left = Allocate(pool, kPiece);
  Buffer middle = Allocate(pool, kPiece);
  const Buffer right = Allocate(pool, kPiece);
  const Bytes data = Noise(4096, 1);
  Write(left.Part(kPiece - 4096, 4096), data);
  Write(right.Part(0, 4096), data);
  middle.Free();
  OK(Allocator_Trim(pool, 0, nullptr));
  EXPECT_EQ(StatsOf(pool).bytes_reserved, 2 * kPiece);

  middle = Allocate(pool, kPiece);
  const auto stream = NewStream();
  Fill(stream, middle, 7);
  Synchronize(stream);
  ExpectBytes(Read(middle), Repeated(kPiece, 7), "the hole, mapped again");
  ExpectBytes(Read(left.Part(kPiece - 4096, 4096)), data,
              "the bytes before it");
  ExpectBytes(Read(right.Part(0, 4096)), data, "the bytes after it");
}

CASE(pages, in_use, "Pages stay until their last use has finished.") {
  const auto pool = NewPagedPool();
  const Parcel parcel;
  Buffer freed = Allocate(pool, kPiece);
  const auto stream = NewStream();
  const Gate gate(stream);
  Copy(stream, freed.Part(0, 4096), parcel.source);
  Copy(stream, parcel.destination, freed.Part(0, 4096));
  freed.Free();
  OK(Allocator_Trim(pool, 0, nullptr));
  EXPECT_EQ(StatsOf(pool).bytes_reserved, kPiece);
  gate.Open();
  Synchronize(stream);
  parcel.ExpectBack("through a freed buffer");
  OK(Allocator_Trim(pool, 0, nullptr));
  EXPECT_EQ(StatsOf(pool).bytes_reserved, 0);
}

}  // namespace
}  // namespace se::conformance
