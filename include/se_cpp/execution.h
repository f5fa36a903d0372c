#ifndef SE_CPP_EXECUTION_H_
#define SE_CPP_EXECUTION_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "se_c_api.h"
#include "se_cpp/closure.h"
#include "se_cpp/device_memory.h"
#include "se_cpp/device_slice.h"
#include "se_cpp/owner.h"
#include "se_cpp/stream.h"

namespace se {

using Profile = SE_Profile;

// The work of some borrowed streams, with its profile and results. It stays
// usable after its id is unregistered.
class Execution : public Owner<Execution, SE_Execution> {
 public:
  using Owner::Owner;

  // Waits for all the streams, even after one has failed, and gives the failure
  // that came first.
  absl::Status BlockUntilDone(
      absl::Duration timeout = absl::InfiniteDuration()) const;

  // Whether all the streams have finished, or the failure.
  absl::StatusOr<bool> Query() const;

  // Calls back on a runtime thread with what BlockUntilDone would give.
  template <Callback F>
  absl::Status AddCallback(F&& callback) const {
    return AddPacked(internal::CallCallback<std::decay_t<F>>,
                     internal::UserData::Pack(std::forward<F>(callback)));
  }

  // Aborts the streams that have work left, with CANCELLED.
  absl::Status Cancel() const;

  absl::StatusOr<Profile> GetProfile() const;

  absl::StatusOr<uint32_t> CountResults() const;

  // A further owner of a result. Results are registered as bytes, and this is
  // As<T>() of them. OUT_OF_RANGE: no such index.
  template <Element T>
  absl::StatusOr<DeviceMemory<T>> GetResult(uint32_t index) const {
    return DeviceMemory<T>::From(GetResultBytes(index));
  }

 private:
  absl::Status AddPacked(SE_CallbackFn callback, internal::UserData data) const;
  absl::StatusOr<DeviceMemory<std::byte>> GetResultBytes(uint32_t index) const;
};

// Both fields are read during the call only.
struct ExecutionOptions {
  const char* label = nullptr;
  // The execution keeps their buffers alive.
  absl::Span<const DeviceSliceBase> results = {};
};

// Names executions by id. Destroying it unregisters all of them.
class ExecutionTracker : public Owner<ExecutionTracker, SE_Tracker> {
 public:
  using Owner::Owner;

  // Makes one execution of the work enqueued on streams from any StreamPool. On
  // success it takes them over and leaves the caller's objects empty. Ids count
  // from 1 and are never reused.
  absl::StatusOr<uint64_t> Register(absl::Span<Stream* const> streams,
                                    const ExecutionOptions& options = {}) const;

  // NOT_FOUND, from both: no such id. Neither waits.
  absl::StatusOr<Execution> Resolve(uint64_t id) const;
  absl::Status Unregister(uint64_t id) const;

  // The registered executions as JSON, each with what it waits for.
  absl::StatusOr<std::string> List() const;
};

}  // namespace se

#endif  // SE_CPP_EXECUTION_H_
