#include "impl/checks/happens_before.h"

#include <algorithm>

namespace se::impl {

Moment HappensBefore::AtOperation(const StreamIdentity& stream,
                                  uint64_t sequence) {
  return {Open(stream, sequence).track, {sequence, 0}};
}

Moment HappensBefore::AtAllocation(const StreamIdentity& stream,
                                   uint64_t tail) {
  State& state = Open(stream, tail);
  return {state.track, {tail, ++state.steps}};
}

Moment HappensBefore::InsideHostFunction(const StreamIdentity& stream,
                                         uint64_t sequence) {
  State& state = Open(stream, sequence);
  return {state.track, {sequence - 1, kFirstInnerStep + ++state.steps}};
}

void HappensBefore::Await(const Moment& operation, Point awaited) {
  for (const State* state : Find(awaited)) {
    Join(operation,
         ClockAt(*state, awaited.sequence, {awaited.sequence, state->steps}));
  }
}

void HappensBefore::EnqueuedBy(const Moment& operation, Point host_function) {
  const uint64_t sequence = host_function.sequence;
  for (const State* state : Find(host_function)) {
    Join(operation, ClockAt(*state, sequence,
                            {sequence - 1, kFirstInnerStep + state->steps}));
  }
}

void HappensBefore::Settle(Point point) {
  for (State* state : Find(point)) {
    Settle(*state, point.sequence);
    if (point.sequence == state->last) Erase(*state);
  }
}

void HappensBefore::EndTrack(const StreamIdentity& stream) {
  const auto open = open_.find(stream.origin.timeline);
  if (open != open_.end() && open->second->track->stream.id == stream.id) {
    End(*open->second, stream.origin.timeline->submitted());
  }
}

void HappensBefore::SetOwner(const Moment& moment, uint64_t owner, bool guess) {
  State& state = *states_.at(moment.track->id);
  if (!guess || state.owner == 0) state.owner = owner;
}

std::vector<Point> HappensBefore::EndsOf(uint64_t owner) const {
  std::vector<Point> ends;
  for (const auto& [id, state] : states_) {
    if (state->owner != owner) continue;
    Timeline* timeline = state->track->stream.origin.timeline;
    ends.push_back({timeline, std::min(state->last, timeline->submitted())});
  }
  return ends;
}

bool HappensBefore::Settled(const Moment& moment) const {
  return Settled(moment.track->id, moment.position);
}

bool HappensBefore::Precedes(const Moment& earlier, const Moment& later) const {
  if (earlier.track == later.track) return earlier.position <= later.position;
  const auto found = states_.find(later.track->id);
  if (found == states_.end()) return false;
  const State& state = *found->second;
  const auto entry = state.clock.find(earlier.track->id);
  if (entry == state.clock.end()) return false;

  const uint64_t sequence =
      later.position.sequence + (later.position.step >= kFirstInnerStep);
  std::optional<Position> known = entry->second;
  for (auto change = state.changes.rbegin();
       change != state.changes.rend() && change->sequence > sequence;
       ++change) {
    if (change->track == earlier.track->id) known = change->before;
  }
  return known >= earlier.position;
}

HappensBefore::State& HappensBefore::Open(const StreamIdentity& stream,
                                          uint64_t sequence) {
  if (const auto open = open_.find(stream.origin.timeline);
      open != open_.end()) {
    State& state = *open->second;
    if (state.track->stream.id == stream.id) {
      state.first = std::min(state.first, sequence);
      return state;
    }
    // The timeline's last user was not observed, so nobody told of its end.
    End(state, stream.origin.sequence);
  }
  auto fresh = std::make_unique<State>();
  State& state = *fresh;
  state.track = std::make_shared<Track>(++last_id_, stream);
  state.first = sequence;
  states_.emplace(last_id_, std::move(fresh));
  open_.emplace(stream.origin.timeline, &state);
  return state;
}

void HappensBefore::End(State& state, uint64_t last) {
  const Timeline* timeline = state.track->stream.origin.timeline;
  ended_.emplace(std::pair(timeline, last), &state);
  state.last = last;
  open_.erase(timeline);
  if (state.settled >= Position{last, state.steps}) {
    Erase(state);
    return;
  }
  ended_ids_.insert(state.track->id);
  if (ended_ids_.size() <= kMaxEndedTracks) return;
  State& oldest = *states_.at(*ended_ids_.begin());
  Settle(oldest, oldest.last);
  Erase(oldest);
}

void HappensBefore::Erase(State& state) {
  auto entry =
      ended_.lower_bound({state.track->stream.origin.timeline, state.last});
  while (entry->second != &state) ++entry;
  ended_.erase(entry);
  const uint64_t id = state.track->id;
  ended_ids_.erase(id);
  states_.erase(id);
}

HappensBefore::States HappensBefore::Find(Point point) {
  States found;
  for (auto entry = ended_.lower_bound({point.timeline, point.sequence});
       entry != ended_.end() && entry->first.first == point.timeline &&
       entry->second->first <= point.sequence;
       ++entry) {
    found.push_back(entry->second);
  }
  const auto open = open_.find(point.timeline);
  if (open != open_.end() && open->second->first <= point.sequence) {
    found.push_back(open->second);
  }
  return found;
}

HappensBefore::Clock HappensBefore::ClockAt(const State& state,
                                            uint64_t sequence,
                                            Position own) const {
  Clock clock = state.clock;
  for (auto change = state.changes.rbegin();
       change != state.changes.rend() && change->sequence > sequence;
       ++change) {
    if (change->before) {
      clock[change->track] = *change->before;
    } else {
      clock.erase(change->track);
    }
  }
  clock[state.track->id] = own;
  return clock;
}

void HappensBefore::Join(const Moment& operation, const Clock& clock) {
  State& state = *states_.at(operation.track->id);
  std::erase_if(state.clock, [&](const auto& entry) {
    return Settled(entry.first, entry.second);
  });
  for (const auto& [track, position] : clock) {
    if (track == operation.track->id || Settled(track, position)) continue;
    const auto [entry, added] = state.clock.try_emplace(track, position);
    if (!added && position <= entry->second) continue;
    state.changes.push_back(
        {operation.position.sequence, track,
         added ? std::nullopt : std::optional(entry->second)});
    entry->second = position;
    if (state.changes.size() > kMaxChanges) state.changes.pop_front();
  }
}

void HappensBefore::Settle(State& state, uint64_t sequence) {
  const Position own{sequence, state.steps};
  if (state.settled >= own) return;
  for (const auto& [track, position] : ClockAt(state, sequence, own)) {
    const auto found = states_.find(track);
    if (found != states_.end() && found->second->settled < position) {
      found->second->settled = position;
    }
  }
  // Winding back past here would only unlearn what is settled.
  while (!state.changes.empty() && state.changes.front().sequence <= sequence) {
    state.changes.pop_front();
  }
}

bool HappensBefore::Settled(uint64_t track, Position position) const {
  const auto found = states_.find(track);
  return found == states_.end() || found->second->settled >= position;
}

}  // namespace se::impl
