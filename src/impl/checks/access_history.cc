#include "impl/checks/access_history.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <tuple>
#include <utility>

namespace se::impl {
namespace {

// Joins the pieces into which segments have cut each conflict.
std::vector<Conflict> Merge(std::vector<Conflict> pieces) {
  std::sort(pieces.begin(), pieces.end(), [](const auto& a, const auto& b) {
    return std::tie(a.actor->serial, a.writes, a.begin) <
           std::tie(b.actor->serial, b.writes, b.begin);
  });
  std::vector<Conflict> merged;
  for (Conflict& piece : pieces) {
    if (!merged.empty() && merged.back().actor == piece.actor &&
        merged.back().writes == piece.writes &&
        merged.back().end == piece.begin) {
      merged.back().end = piece.end;
    } else {
      merged.push_back(std::move(piece));
    }
  }
  return merged;
}

// Only a call from inside a host function can be added after something that it
// precedes. That never excuses touching a buffer before its allocation.
bool RunsFirst(const Actor& actor, const Actor& recorded,
               const HappensBefore& order) {
  return actor.role == Actor::Role::kHostCall && actor.moment.track &&
         recorded.role != Actor::Role::kAllocation &&
         order.Precedes(actor.moment, recorded.moment);
}

}  // namespace

void AccessHistory::EraseIf(Segment& segment, const auto& predicate) {
  auto& records = segment.records;
  const auto rest = std::remove_if(records.begin(), records.end(), predicate);
  record_count_ -= records.end() - rest;
  records.erase(rest, records.end());
}

std::vector<Conflict> AccessHistory::Add(
    const std::shared_ptr<const Actor>& actor, bool writes, uint64_t begin,
    uint64_t end, const HappensBefore& order) {
  const Record record{actor, writes};
  std::vector<Conflict> conflicts;
  SplitAt(end);
  auto segment = SplitAt(begin);
  for (uint64_t offset = begin; offset < end;) {
    if (segment == segments_.end() || segment->first > offset) {
      const uint64_t gap_end =
          segment == segments_.end() ? end : std::min(end, segment->first);
      segment = segments_.emplace_hint(segment, offset, Segment{gap_end, {}});
    }
    AddTo(segment, record, order, conflicts);
    offset = segment->second.end;
    segment = Tidy(segment);
  }
  if (segment != segments_.end()) Tidy(segment);
  if (record_count_ >= prune_at_) Prune(order);
  return Merge(std::move(conflicts));
}

AccessHistory::Segments::iterator AccessHistory::SplitAt(uint64_t offset) {
  const auto next = segments_.lower_bound(offset);
  if (next == segments_.begin()) return next;
  Segment& before = std::prev(next)->second;
  if (before.end <= offset) return next;
  const auto rest = segments_.emplace_hint(next, offset, before);
  before.end = offset;
  record_count_ += before.records.size();
  return rest;
}

void AccessHistory::AddTo(Segments::iterator segment, const Record& record,
                          const HappensBefore& order,
                          std::vector<Conflict>& conflicts) {
  const Actor& actor = *record.actor;
  const bool on_track = actor.moment.track != nullptr;
  // A plain host call is over before any later work, so it needs no record.
  bool wanted = on_track;
  const auto is_obsolete = [&](const Record& old) {
    // Many streams may read a buffer; Prune deals with them all at once.
    if (!record.writes && !old.writes) {
      return old.actor->moment.track == actor.moment.track &&
             order.Precedes(old.actor->moment, actor.moment);
    }
    if (order.Settled(old.actor->moment)) return true;
    if (on_track && order.Precedes(old.actor->moment, actor.moment)) {
      if (old.actor == record.actor && !record.writes) wanted = false;
      return record.writes;
    }
    if (!RunsFirst(actor, *old.actor, order)) {
      conflicts.push_back(
          {old.actor, old.writes, segment->first, segment->second.end});
    }
    return false;
  };
  EraseIf(segment->second, is_obsolete);
  if (wanted) {
    segment->second.records.push_back(record);
    ++record_count_;
  }
}

AccessHistory::Segments::iterator AccessHistory::Tidy(
    Segments::iterator segment) {
  if (segment->second.records.empty()) return segments_.erase(segment);
  if (segment != segments_.begin()) {
    Segment& before = std::prev(segment)->second;
    if (before.end == segment->first &&
        before.records == segment->second.records) {
      before.end = segment->second.end;
      record_count_ -= before.records.size();
      return segments_.erase(segment);
    }
  }
  return std::next(segment);
}

void AccessHistory::ForgetIf(const auto& predicate) {
  for (auto segment = segments_.begin(); segment != segments_.end();
       segment = Tidy(segment)) {
    EraseIf(segment->second, predicate);
  }
}

void AccessHistory::Prune(const HappensBefore& order) {
  ForgetIf([&](const Record& old) { return order.Settled(old.actor->moment); });
  if (record_count_ >= 2 * kKeptRecords) {
    std::vector<uint64_t> serials;
    for (const auto& [begin, segment] : segments_) {
      for (const Record& old : segment.records) {
        serials.push_back(old.actor->serial);
      }
    }
    const auto newest_to_go = serials.begin() + kKeptRecords;
    std::nth_element(serials.begin(), newest_to_go, serials.end(),
                     std::greater());
    ForgetIf(
        [&](const Record& old) { return old.actor->serial <= *newest_to_go; });
  }
  prune_at_ =
      record_count_ + std::clamp(record_count_, kFirstPrune, kKeptRecords);
}

std::vector<Point> AccessHistory::Operations() const {
  std::vector<Point> points;
  for (const auto& [begin, segment] : segments_) {
    for (const Record& record : segment.records) {
      if (record.actor->role != Actor::Role::kOperation) continue;
      const Moment& moment = record.actor->moment;
      points.push_back(
          {moment.track->stream.origin.timeline, moment.position.sequence});
    }
  }
  return points;
}

}  // namespace se::impl
