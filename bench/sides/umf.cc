// The disjoint pool of the Unified Memory Framework, over the system's pages.
#include <umf.h>
#include <umf/pools/pool_disjoint.h>
#include <umf/providers/provider_os_memory.h>

#include "allocator_cases.h"
#include "side.h"

namespace se::bench {
namespace {

void Check(umf_result_t result) {
  if (result != UMF_RESULT_SUCCESS) Fail("UMF error " + std::to_string(result));
}

class Heap {
 public:
  using Block = void*;

  // At its fastest: it pools every size that the cases use, gives nothing back
  // to the system, and does not track which pool an address is from.
  Heap() {
    umf_os_memory_provider_params_handle_t pages = nullptr;
    Check(umfOsMemoryProviderParamsCreate(&pages));
    umf_memory_provider_handle_t provider = nullptr;
    Check(umfMemoryProviderCreate(umfOsMemoryProviderOps(), pages, &provider));

    umf_disjoint_pool_params_handle_t params = nullptr;
    Check(umfDisjointPoolParamsCreate(&params));
    Check(umfDisjointPoolParamsSetSlabMinSize(params, 64 << 10));
    Check(umfDisjointPoolParamsSetMaxPoolableSize(params, 2 << 20));
    Check(umfDisjointPoolParamsSetCapacity(params, 10'000));
    Check(umfPoolCreate(umfDisjointPoolOps(), provider, params,
                        UMF_POOL_CREATE_FLAG_DISABLE_TRACKING, &pool_));
  }

  void Allocate(size_t size, Block& block) {
    block = umfPoolMalloc(pool_, size);
    Require(block != nullptr, "out of memory");
  }
  void Free(Block block) { Check(umfPoolFree(pool_, block)); }

 private:
  umf_memory_pool_handle_t pool_ = nullptr;
};

std::string Version() {
  const int version = umfGetCurrentVersion();
  return std::to_string(UMF_MAJOR_VERSION(version)) + "." +
         std::to_string(UMF_MINOR_VERSION(version));
}

}  // namespace

Side ThisSide() {
  return {
      .version = Version,
      .cases =
          {
              {"alloc", Alloc<Heap>},
              {"alloc_2_threads", AllocOnTwoThreads<Heap>},
              {"alloc_10k_live", Alloc10kLive<Heap>},
          },
  };
}

}  // namespace se::bench
