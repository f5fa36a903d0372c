// Which work is ordered before which, by vector clocks.
//
// Order comes from a stream's own sequence, from waits and from the host. What
// the host knows to have finished is *settled*: it precedes everything that is
// enqueued later, so it needs no place in any clock. That keeps clocks small,
// and an operation that waits for nothing costs nothing.
//
// Memory is bounded by forgetting, which always errs towards more order: past
// the limits below a race may be missed, but none is invented.
#ifndef SE_IMPL_CHECKS_HAPPENS_BEFORE_H_
#define SE_IMPL_CHECKS_HAPPENS_BEFORE_H_

#include <compare>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "impl/op/observer.h"
#include "impl/sync/timeline.h"

namespace se::impl {

// A place in a stream's order. Step 0 is operation `sequence` itself. Later
// steps lie between it and the end of the next one: first allocations, then
// what that next one, a host function, does inside.
struct Position {
  uint64_t sequence = 0;
  uint64_t step = 0;

  friend bool operator==(const Position&, const Position&) = default;
  friend auto operator<=>(const Position&, const Position&) = default;
};

// One life of a stream. A pooled stream starts a new one with each loan, since
// whether two loans share a stream is a matter of timing.
struct Track {
  explicit Track(uint64_t id, StreamIdentity stream)
      : id(id), stream(std::move(stream)) {}

  const uint64_t id;
  const StreamIdentity stream;
};

// Something that happened on a track.
struct Moment {
  std::shared_ptr<const Track> track;
  Position position;
};

// Not thread-safe.
class HappensBefore {
 public:
  // For each track, the last position that is known to come earlier.
  using Clock = std::unordered_map<uint64_t, Position>;

  // Of ended tracks that are not settled; the oldest is settled to make room.
  static constexpr size_t kMaxEndedTracks = 512;
  // Of one track's clock. A wait for a point before them learns too much.
  static constexpr size_t kMaxChanges = 16384;

  // The operation at `sequence`, which is the stream's newest.
  Moment AtOperation(const StreamIdentity& stream, uint64_t sequence);
  // An allocation after the operation at `tail`.
  Moment AtAllocation(const StreamIdentity& stream, uint64_t tail);
  // Something that the running host function at `sequence` does.
  Moment InsideHostFunction(const StreamIdentity& stream, uint64_t sequence);

  // `operation`, from AtOperation, follows the work up to `awaited`.
  void Await(const Moment& operation, Point awaited);
  // `operation` follows what came before the running `host_function`, and what
  // that has done so far.
  void EnqueuedBy(const Moment& operation, Point host_function);
  // The host has learnt that `point` is reached.
  void Settle(Point point);
  // The stream's track, if it has one, ends at its present tail.
  void EndTrack(const StreamIdentity& stream);

  // Says whose stream a moment is on. A guess does not replace a statement.
  void SetOwner(const Moment& moment, uint64_t owner, bool guess);
  // The points that would settle all the tracks of `owner`.
  std::vector<Point> EndsOf(uint64_t owner) const;

  bool Settled(const Moment& moment) const;
  // Whether waits or a stream's own order put `earlier` before `later`.
  bool Precedes(const Moment& earlier, const Moment& later) const;

 private:
  static constexpr uint64_t kOpen = UINT64_MAX;
  static constexpr uint64_t kFirstInnerStep = uint64_t{1} << 63;

  // The operation at `sequence` raised a clock's entry from `before`.
  struct Change {
    uint64_t sequence;
    uint64_t track;
    std::optional<Position> before;
  };

  struct State {
    std::shared_ptr<const Track> track;
    // The points of its timeline that say something about it.
    uint64_t first = 0;
    uint64_t last = kOpen;
    uint64_t owner = 0;
    uint64_t steps = 0;  // taken so far, of either sort
    std::optional<Position> settled;
    Clock clock;                 // as of its newest operation
    std::deque<Change> changes;  // to wind the clock back
  };
  using States = absl::InlinedVector<State*, 2>;

  State& Open(const StreamIdentity& stream, uint64_t sequence);
  void End(State& state, uint64_t last);
  void Erase(State& state);
  // Two, if a track ends at the very point at which the next one begins.
  States Find(Point point);
  // What precedes the operation at `sequence`, and the track up to `own`.
  Clock ClockAt(const State& state, uint64_t sequence, Position own) const;
  void Join(const Moment& operation, const Clock& clock);
  void Settle(State& state, uint64_t sequence);
  bool Settled(uint64_t track, Position position) const;

  uint64_t last_id_ = 0;
  // A track that is missing here is settled altogether.
  std::unordered_map<uint64_t, std::unique_ptr<State>> states_;
  std::unordered_map<const Timeline*, State*> open_;
  // The ended ones by timeline and last point, and by age.
  std::multimap<std::pair<const Timeline*, uint64_t>, State*> ended_;
  std::set<uint64_t> ended_ids_;
};

}  // namespace se::impl

#endif  // SE_IMPL_CHECKS_HAPPENS_BEFORE_H_
