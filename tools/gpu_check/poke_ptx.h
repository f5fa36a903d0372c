#ifndef SE_TOOLS_GPU_CHECK_POKE_PTX_H_
#define SE_TOOLS_GPU_CHECK_POKE_PTX_H_

#include <string_view>

namespace se::gpu_check {

// poke(bytes, uint64_t offset) sets bytes[offset] to 1.
inline constexpr std::string_view kPokePtx = R"ptx(
.version 6.0
.target sm_50
.address_size 64

.visible .entry poke(.param .u64 bytes, .param .u64 offset) {
  .reg .u64 %at, %offset;
  ld.param.u64 %at, [bytes];
  ld.param.u64 %offset, [offset];
  add.u64 %at, %at, %offset;
  cvta.to.global.u64 %at, %at;
  st.global.u8 [%at], 1;
  ret;
}
)ptx";

}  // namespace se::gpu_check

#endif  // SE_TOOLS_GPU_CHECK_POKE_PTX_H_
