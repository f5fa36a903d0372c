#ifndef SE_CPP_STREAM_POOL_H_
#define SE_CPP_STREAM_POOL_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "se_c_api.h"
#include "se_cpp/owner.h"
#include "se_cpp/stream.h"

namespace se {

using StreamPoolStats = SE_StreamPoolStats;

struct StreamPoolOptions {
  const char* name = nullptr;
  uint32_t max_idle = 0;  // per priority; default 16
  bool timed = true;      // false leaves compute and transfer times at zero
};

class StreamPool : public Owner<StreamPool, SE_StreamPool> {
 public:
  using Owner::Owner;

  // Lends an idle, healthy stream; destroying that returns it. It is lent again
  // once it has drained, or dropped if it failed.
  absl::StatusOr<Stream> Borrow(Priority priority = Priority::kNormal) const;

  absl::StatusOr<StreamPoolStats> GetStats() const;
};

}  // namespace se

#endif  // SE_CPP_STREAM_POOL_H_
