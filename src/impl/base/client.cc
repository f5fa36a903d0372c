#include "impl/base/client.h"

#include <algorithm>
#include <list>
#include <map>
#include <mutex>
#include <vector>

#include "absl/strings/str_cat.h"
#include "impl/base/process.h"
#include "impl/base/text.h"
#include "impl/base/thread.h"

namespace se::impl {
namespace {

struct Clients {
  std::mutex mutex;
  std::map<const void*, std::list<Client>> by_tag;  // the current one is last
  std::atomic<uint32_t> threads{0};
};

}  // namespace

Client& Client::For(const void* tag) {
  auto& clients = PerProcess<Clients>();
  const std::lock_guard lock(clients.mutex);
  std::list<Client>& history = clients.by_tag[tag];
  if (history.empty() || history.back().quiesced_) history.emplace_back();
  return history.back();
}

absl::Status Client::Quiesce(const void* tag, const Deadline& deadline) {
  std::vector<const Client*> shut;
  {
    auto& clients = PerProcess<Clients>();
    const std::lock_guard lock(clients.mutex);
    for (Client& client : clients.by_tag[tag]) {
      client.quiesced_ = true;
      shut.push_back(&client);
    }
  }
  for (const Client* client : shut) {
    while (const uint32_t running = client->VisitsOnOtherThreads()) {
      if (deadline.Expired()) {
        return WithDetails(
            absl::DeadlineExceededError(absl::StrCat(
                running, " of the client's functions still ran after ",
                FormatNanoseconds(deadline.timeout_ns()),
                "; no other will start")),
            {.flags = SE_ERROR_WAIT_EXPIRED});
      }
      SleepFor(std::min(deadline.RemainingNs(), 200 * kMicrosecond));
    }
  }
  return absl::OkStatus();
}

uint32_t Client::NextThreadNumber() { return ++PerProcess<Clients>().threads; }

absl::Status Client::QuiescedError() {
  return ForeignError(SE_CANCELLED,
                      "the client has quiesced, so its code cannot run");
}

uint32_t Client::VisitsOnOtherThreads() const {
  uint32_t visits = 0;
  for (const Counter& counter : counters_) visits += counter.visits;
  for (const Visit* own = PerThread<ThreadState>().innermost; own != nullptr;
       own = own->outer_) {
    if (&own->client_ == this) --visits;
  }
  return visits;
}

}  // namespace se::impl
