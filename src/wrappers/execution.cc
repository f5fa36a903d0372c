// Stream pools, executions and their tracker.

#include "se_cpp/execution.h"

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "call.h"
#include "se_cpp/macros.h"
#include "se_cpp/stream_pool.h"

namespace se {

using internal::Sized;

absl::StatusOr<Stream> StreamPool::Borrow(Priority priority) const {
  SE_Stream* stream = nullptr;
  SE_RETURN_IF_ERROR(SE_CALL(api(), StreamPool_Borrow, handle(),
                             static_cast<int32_t>(priority), &stream));
  return Stream(api(), stream);
}

absl::StatusOr<StreamPoolStats> StreamPool::GetStats() const {
  auto stats = Sized<StreamPoolStats>();
  SE_RETURN_IF_ERROR(SE_CALL(api(), StreamPool_GetStats, handle(), &stats));
  return stats;
}

absl::Status Execution::BlockUntilDone(absl::Duration timeout) const {
  return SE_CALL(api(), Execution_BlockUntilDone, handle(),
                 internal::ToTimeout(timeout));
}

absl::StatusOr<bool> Execution::Query() const {
  uint32_t done = 0;
  SE_RETURN_IF_ERROR(SE_CALL(api(), Execution_Query, handle(), &done));
  return done != 0;
}

absl::Status Execution::AddPacked(SE_CallbackFn callback,
                                  internal::UserData data) const {
  return SE_CALL(api(), Execution_AddCallback, handle(), callback, data.Hand(),
                 data.destructor());
}

absl::Status Execution::Cancel() const {
  return SE_CALL(api(), Execution_Cancel, handle());
}

absl::StatusOr<Profile> Execution::GetProfile() const {
  auto profile = Sized<Profile>();
  SE_RETURN_IF_ERROR(SE_CALL(api(), Execution_GetProfile, handle(), &profile));
  return profile;
}

absl::StatusOr<uint32_t> Execution::CountResults() const {
  uint32_t count = 0;
  SE_RETURN_IF_ERROR(SE_CALL(api(), Execution_CountResults, handle(), &count));
  return count;
}

absl::StatusOr<DeviceMemory<std::byte>> Execution::GetResultBytes(
    uint32_t index) const {
  SE_DeviceMemoryBase result = {};
  SE_RETURN_IF_ERROR(
      SE_CALL(api(), Execution_GetResult, handle(), index, &result));
  return DeviceMemory<std::byte>(api(), result);
}

absl::StatusOr<uint64_t> ExecutionTracker::Register(
    absl::Span<Stream* const> streams, const ExecutionOptions& options) const {
  std::vector<SE_Stream*> handles;
  handles.reserve(streams.size());
  for (const Stream* stream : streams) {
    handles.push_back(stream != nullptr ? stream->handle() : nullptr);
  }
  std::vector<SE_DeviceMemoryBase> results;
  results.reserve(options.results.size());
  for (const DeviceSliceBase& result : options.results) {
    results.push_back(result.raw());
  }

  auto raw = Sized<SE_ExecutionOptions>();
  raw.label = options.label;
  raw.streams = handles.data();
  raw.stream_count = internal::ToCount(handles.size());
  raw.results = results.data();
  raw.result_count = internal::ToCount(results.size());
  uint64_t id = 0;
  SE_RETURN_IF_ERROR(SE_CALL(api(), Tracker_Register, handle(), &raw, &id));
  for (Stream* stream : streams) stream->Detach();
  return id;
}

absl::StatusOr<Execution> ExecutionTracker::Resolve(uint64_t id) const {
  SE_Execution* execution = nullptr;
  SE_RETURN_IF_ERROR(SE_CALL(api(), Tracker_Resolve, handle(), id, &execution));
  return Execution(api(), execution);
}

absl::Status ExecutionTracker::Unregister(uint64_t id) const {
  return SE_CALL(api(), Tracker_Unregister, handle(), id);
}

absl::StatusOr<std::string> ExecutionTracker::List() const {
  SE_Text* json = nullptr;
  SE_RETURN_IF_ERROR(SE_CALL(api(), Tracker_List, handle(), &json));
  return internal::TakeText(api(), json);
}

}  // namespace se
