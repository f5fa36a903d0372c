// Starting, parking and waking threads.
#ifndef SE_IMPL_BASE_THREAD_H_
#define SE_IMPL_BASE_THREAD_H_

#include <atomic>
#include <cstdint>
#include <functional>

#include "absl/status/status.h"

namespace se::impl {

// Runs `body` on a detached thread that receives none of the process's signals.
// `name` has 15 characters at most. A failure is RESOURCE_EXHAUSTED, and names
// the limit that is in the way.
absl::Status StartThread(const char* name, std::function<void()> body);

void SleepFor(uint64_t nanoseconds);

// Sleeps while `word` holds `expected`, for `timeout_ns` at most. It may return
// early, so call it in a loop.
void Park(std::atomic<uint32_t>& word, uint32_t expected, uint64_t timeout_ns);

// Wakes those parked on `word`. It does not touch the word, which may be gone.
void Unpark(std::atomic<uint32_t>* word);

}  // namespace se::impl

#endif  // SE_IMPL_BASE_THREAD_H_
