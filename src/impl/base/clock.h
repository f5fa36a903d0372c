#ifndef SE_IMPL_BASE_CLOCK_H_
#define SE_IMPL_BASE_CLOCK_H_

#include <cstdint>
#include <ctime>

#include "se_c_api.h"

namespace se::impl {

inline constexpr uint64_t kMicrosecond = 1000;
inline constexpr uint64_t kMillisecond = 1000 * kMicrosecond;
inline constexpr uint64_t kSecond = 1000 * kMillisecond;

// Nanoseconds on `clock`, or 0 if it cannot be read.
inline uint64_t NowNs(clockid_t clock = CLOCK_MONOTONIC) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

// The end of a timeout that began when this was constructed.
class Deadline {
 public:
  explicit Deadline(uint64_t timeout_ns)
      : timeout_ns_(timeout_ns), start_ns_(IsTimed() ? NowNs() : 0) {}

  uint64_t timeout_ns() const { return timeout_ns_; }
  bool Expired() const { return RemainingNs() == 0; }
  // SE_WAIT_FOREVER if it never expires.
  uint64_t RemainingNs() const {
    if (!IsTimed()) return timeout_ns_;
    const uint64_t passed = NowNs() - start_ns_;
    return passed < timeout_ns_ ? timeout_ns_ - passed : 0;
  }

 private:
  bool IsTimed() const {
    return timeout_ns_ != 0 && timeout_ns_ != SE_WAIT_FOREVER;
  }

  uint64_t timeout_ns_;
  uint64_t start_ns_;
};

}  // namespace se::impl

#endif  // SE_IMPL_BASE_CLOCK_H_
