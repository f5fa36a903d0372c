// The thread that tears things down, so that releasing never waits and no
// driver free or client destructor runs under a lock.
#ifndef SE_IMPL_SYNC_REAPER_H_
#define SE_IMPL_SYNC_REAPER_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "impl/base/client.h"
#include "impl/base/clock.h"
#include "impl/base/ref.h"
#include "impl/sync/timeline.h"

namespace se::impl {

class Reaper {
 public:
  static Reaper& Get() { return PerProcess<Reaper>(); }

  // Opening an executor calls this, so that posting cannot lack a thread.
  absl::Status Start();

  // Jobs run one at a time, in the order of posting, and may be posted under
  // any lock. With a client, the job is its code. The first two forms do not
  // allocate in the steady state.
  void Post(SE_DestructorFn function, void* data, Client* client = nullptr);
  // Drops a reference.
  void Drop(Ref<RefCounted> object);
  void Post(std::function<void()> job);

  // Posts `job` once all `points` are reached. Hold no lock.
  void PostAfter(absl::Span<const Point> points, std::function<void()> job);

  // Waits until the jobs posted so far, and those that they post, have run. On
  // the reaper itself it returns at once.
  absl::Status Flush(const Deadline& deadline);

 private:
  struct Job {
    SE_DestructorFn function;
    void* data;
    Client* client;
  };

  void Run();
  void RunBatch();
  void Ring();

  std::mutex start_mutex_;
  bool started_ = false;

  SpinLock lock_;
  std::vector<Job> posted_;
  uint64_t posted_count_ = 0;
  // The number of the last job that a job posted.
  uint64_t last_follow_up_ = 0;
  bool parked_ = false;

  std::vector<Job> batch_;  // the thread's own
  size_t next_in_batch_ = 0;
  std::atomic<uint64_t> done_count_{0};
  std::atomic<uint32_t> bell_{0};
};

// A base for objects whose destructor calls a driver.
class ReapedObject : public RefCounted {
 protected:
  void Destroy() override;
};

// A client's destructor, which runs exactly once. Until Accept it belongs to
// the call that took it, and dropping it runs it on the spot, as a refused call
// must. Afterwards, dropping it posts it to the reaper.
class Destructor {
 public:
  Destructor() = default;
  Destructor(SE_DestructorFn function, void* data)
      : function_(function), data_(data) {}
  Destructor(Destructor&& other) noexcept
      : function_(std::exchange(other.function_, nullptr)),
        data_(other.data_),
        client_(other.client_) {}
  Destructor& operator=(Destructor other) noexcept {
    std::swap(function_, other.function_);
    std::swap(data_, other.data_);
    std::swap(client_, other.client_);
    return *this;
  }
  ~Destructor() {
    if (function_ != nullptr) Run();
  }

  explicit operator bool() const { return function_ != nullptr; }

  // The call can no longer be refused.
  Destructor Accept(Client& client) && {
    client_ = &client;
    return std::move(*this);
  }

 private:
  void Run();

  SE_DestructorFn function_ = nullptr;
  void* data_ = nullptr;
  Client* client_ = nullptr;
};

}  // namespace se::impl

#endif  // SE_IMPL_SYNC_REAPER_H_
