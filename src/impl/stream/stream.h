#ifndef SE_IMPL_STREAM_STREAM_H_
#define SE_IMPL_STREAM_STREAM_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "impl/base/handle.h"
#include "impl/base/ref.h"
#include "impl/op/observer.h"
#include "impl/queue/queue.h"
#include "impl/stream/stream_context.h"
#include "impl/sync/timeline.h"
#include "se_c_api.h"

namespace se::impl {

// A client's hold on a queue. The queue itself lives on until it has drained.
class Stream final : public RefCounted {
 public:
  static constexpr HandleKind kHandleKind = HandleKind::kStream;

  // What a lender attaches to a stream. It is destroyed with the stream, on the
  // releasing thread, outside all locks; work may be unfinished then.
  class Loan {
   public:
    virtual ~Loan() = default;
  };

  // Checks `options`. The queue has the context's observer.
  static absl::StatusOr<Ref<Queue>> CreateQueue(
      StreamContext& context, const SE_StreamOptions& options);

  // A queue has one Stream at a time.
  Stream(Ref<StreamContext> context, Ref<Queue> queue,
         std::unique_ptr<Loan> loan = nullptr);
  ~Stream() override;

  StreamContext& context() const { return *context_; }
  // Has timeline(), identity(), Abort(status) and, for a drained queue that
  // nobody is using, set_observer(observer).
  Queue& queue() const { return *queue_; }
  Loan* loan() const { return loan_.get(); }

  // The end of the work so far.
  Point tail() const { return queue_->timeline().tail(); }

 private:
  const Ref<StreamContext> context_;
  const Ref<Queue> queue_;
  const std::unique_ptr<Loan> loan_;
};

}  // namespace se::impl

#endif  // SE_IMPL_STREAM_STREAM_H_
