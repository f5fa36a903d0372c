// The runtime without command buffers.
#include "batch_cases.h"
#include "side.h"

namespace se::bench {

Side ThisSide() {
  return {.cases = {{"submit", CallersCost<&Batch::EnqueueEach>},
                    {"replay", EndToEnd<&Batch::EnqueueEach>}}};
}

}  // namespace se::bench
