// The thread that tears things down, so that releasing never waits and no
// driver free or client destructor runs under a lock.
#ifndef SE_IMPL_SYNC_REAPER_H_
#define SE_IMPL_SYNC_REAPER_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <utility>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "impl/base/client.h"
#include "impl/base/clock.h"
#include "impl/base/hints.h"
#include "impl/base/recycled.h"
#include "impl/base/ref.h"
#include "impl/sync/timeline.h"
#include "impl/sync/when_all.h"

namespace se::impl {

// A job for the reaper. Its owner keeps it alive, so that posting cannot fail.
// If the function runs out of memory it is called again later, so it must then
// have left the chore in place.
struct Chore {
  void (*function)(void* data) = nullptr;
  void* data = nullptr;
  Chore* next = nullptr;  // the reaper's
};

// A chore that calls a method of `object`.
template <auto kMethod, typename T>
Chore ChoreFor(T* object) {
  return {[](void* data) { (static_cast<T*>(data)->*kMethod)(); }, object};
}

class Reaper {
 public:
  static Reaper& Get() { return PerProcess<Reaper>(); }

  // Opening an executor calls this, so that posting cannot lack a thread.
  absl::Status Start();

  // Chores run one at a time, in the order of posting, and may be posted under
  // any lock. One may be posted again as soon as its function has begun.
  SE_APART void Post(Chore& chore);
  // Does the chore on this thread, or posts it if that runs out of memory.
  void DoOrPost(Chore& chore);
  // Posts `job` once all `points` are reached. Allocates. Hold no lock.
  void PostAfter(absl::Span<const Point> points, std::function<void()> job);

  // Waits until the chores posted so far, and those that they post, have run.
  // On the reaper itself it returns at once.
  absl::Status Flush(const Deadline& deadline);

 private:
  void Run();
  void RunBatch();
  void Ring();

  std::mutex start_mutex_;
  bool started_ = false;

  SpinLock lock_;
  Chore* first_ = nullptr;
  Chore* last_ = nullptr;
  uint64_t posted_count_ = 0;
  // The number of the last chore that a chore posted.
  uint64_t last_follow_up_ = 0;
  bool parked_ = false;

  Chore* batch_ = nullptr;  // the thread's own
  std::atomic<uint64_t> done_count_{0};
  std::atomic<uint32_t> bell_{0};
};

// Posts a chore once some points are reached.
class DelayedChore : private WhenAll {
 public:
  virtual ~DelayedChore() = default;

  // `points` must last until then. Hold no lock.
  void PostAfter(absl::Span<const Point> points, Chore chore) {
    points_ = points;
    chore_ = chore;
    Begin();
  }

 private:
  size_t PointCount() const final { return points_.size(); }
  Point PointAt(size_t index) const final { return points_[index]; }
  void OnAllReached() final { Reaper::Get().Post(chore_); }

  absl::Span<const Point> points_;
  Chore chore_;
};

// A base for objects whose destructor calls a driver.
class ReapedObject : public RefCounted {
 protected:
  void Destroy() override { Reaper::Get().Post(teardown_); }
  // At once, on this thread.
  void Delete() { RefCounted::Destroy(); }

 private:
  Chore teardown_ = ChoreFor<&ReapedObject::Delete>(this);
};

// A client's destructor, which runs exactly once. Until Accept it belongs to
// the call that took it, and dropping it runs it on the spot, as a refused call
// must. Afterwards, dropping it posts it to the reaper.
class Destructor {
 public:
  Destructor() = default;
  // If this runs out of memory, it has run `function`.
  Destructor(SE_DestructorFn function, void* data)
      : call_(function == nullptr ? nullptr : NewCall(function, data)) {}
  Destructor(Destructor&& other) noexcept
      : call_(std::exchange(other.call_, nullptr)) {}
  Destructor& operator=(Destructor other) noexcept {
    std::swap(call_, other.call_);
    return *this;
  }
  ~Destructor() {
    if (call_ != nullptr) Run();
  }

  explicit operator bool() const { return call_ != nullptr; }

  // The call can no longer be refused.
  Destructor Accept(Client& client) && {
    if (call_ != nullptr) call_->client = &client;
    return std::move(*this);
  }

 private:
  struct Call final : Recycled<Call> {
    void RunAndDelete();

    SE_DestructorFn function = nullptr;
    void* data = nullptr;
    Client* client = nullptr;
    Chore chore = ChoreFor<&Call::RunAndDelete>(this);
  };

  SE_APART static Call* NewCall(SE_DestructorFn function, void* data);
  SE_APART void Run();

  Call* call_ = nullptr;
};

}  // namespace se::impl

#endif  // SE_IMPL_SYNC_REAPER_H_
