#ifndef SE_CPP_EVENT_H_
#define SE_CPP_EVENT_H_

#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "se_c_api.h"
#include "se_cpp/closure.h"
#include "se_cpp/foreign.h"
#include "se_cpp/owner.h"

namespace se {

// Stands for the work that was on a stream at the latest Stream::RecordEvent.
// One that was never recorded is complete.
class Event : public Owner<Event, SE_Event> {
 public:
  using Owner::Owner;

  // Whether the work has finished, or its failure.
  absl::StatusOr<bool> Query() const;

  // Waits for the work, and gives its failure if it has one.
  absl::Status Synchronize(
      absl::Duration timeout = absl::InfiniteDuration()) const;

  // Calls back on a runtime thread with the work's final status.
  template <Callback F>
  absl::Status AddCallback(F&& callback) const {
    return AddPacked(internal::CallCallback<std::decay_t<F>>,
                     internal::UserData::Pack(std::forward<F>(callback)));
  }

  // The native event. If the record has none, waits for the work and gives
  // null.
  absl::StatusOr<Lease<void*>> Export(
      absl::Duration timeout = absl::InfiniteDuration()) const;

 private:
  absl::Status AddPacked(SE_CallbackFn callback, internal::UserData data) const;
};

}  // namespace se

#endif  // SE_CPP_EVENT_H_
