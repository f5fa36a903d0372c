#ifndef SE_CPP_TIMER_H_
#define SE_CPP_TIMER_H_

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "se_c_api.h"
#include "se_cpp/owner.h"

namespace se {

// Measures from Stream::StartTimer to Stream::StopTimer on the device's clock.
class Timer : public Owner<Timer, SE_Timer> {
 public:
  using Owner::Owner;

  // Waits for the stop. FAILED_PRECONDITION: the timer was not stopped.
  absl::StatusOr<absl::Duration> Elapsed(
      absl::Duration timeout = absl::InfiniteDuration()) const;
};

}  // namespace se

#endif  // SE_CPP_TIMER_H_
