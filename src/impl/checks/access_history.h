// The accesses to one buffer with which later ones could still race.
#ifndef SE_IMPL_CHECKS_ACCESS_HISTORY_H_
#define SE_IMPL_CHECKS_ACCESS_HISTORY_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "impl/checks/happens_before.h"
#include "impl/op/observer.h"

namespace se::impl {

// What touches a buffer.
struct Actor {
  enum class Role : uint8_t { kOperation, kAllocation, kHostCall };

  Role role = Role::kOperation;
  OpKind kind = OpKind::kMarker;  // of an operation
  uint64_t serial = 0;            // later actors have higher ones
  // A host call has no track, unless a host function makes it.
  Moment moment;
  std::string label;  // of a host call: the entry's name
  std::string kernel;
};

// An earlier access that nothing orders against the one at hand.
struct Conflict {
  std::shared_ptr<const Actor> actor;
  bool writes;
  uint64_t begin;
  uint64_t end;
};

// An access replaces those that it follows and is at least as strong as: what
// races with them races with it too. Not thread-safe.
class AccessHistory {
 public:
  // Pruning that leaves twice this many records keeps only the newest this
  // many.
  static constexpr size_t kKeptRecords = 16384;

  // Notes that `actor` touches the bytes [begin, end), of which there must be
  // some, and gives its conflicts.
  std::vector<Conflict> Add(const std::shared_ptr<const Actor>& actor,
                            bool writes, uint64_t begin, uint64_t end,
                            const HappensBefore& order);

  // The points of the operations that it remembers; some perhaps repeated.
  std::vector<Point> Operations() const;

 private:
  static constexpr size_t kFirstPrune = 16;

  struct Record {
    std::shared_ptr<const Actor> actor;
    bool writes;

    friend bool operator==(const Record&, const Record&) = default;
  };
  // Bytes that have the same history.
  struct Segment {
    uint64_t end;
    absl::InlinedVector<Record, 2> records;
  };
  using Segments = std::map<uint64_t, Segment>;  // disjoint, by first byte

  // Cuts the segment that spans `offset`; gives the first one from there on.
  Segments::iterator SplitAt(uint64_t offset);
  void AddTo(Segments::iterator segment, const Record& record,
             const HappensBefore& order, std::vector<Conflict>& conflicts);
  // Drops an empty segment, or merges it into an equal one just before it.
  // Gives the next.
  Segments::iterator Tidy(Segments::iterator segment);
  void Prune(const HappensBefore& order);
  void EraseIf(Segment& segment, const auto& predicate);
  void ForgetIf(const auto& predicate);

  Segments segments_;
  size_t record_count_ = 0;
  size_t prune_at_ = kFirstPrune;
};

}  // namespace se::impl

#endif  // SE_IMPL_CHECKS_ACCESS_HISTORY_H_
