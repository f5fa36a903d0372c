// The suite's kernels for CUDA devices. They are written in an old version of
// PTX, so that no toolkit is needed and every driver can compile them.
#ifndef SE_TOOLS_CONFORMANCE_CASES_KERNELS_PTX_H_
#define SE_TOOLS_CONFORMANCE_CASES_KERNELS_PTX_H_

#include <string_view>

namespace se::conformance {

inline constexpr std::string_view kPtx = R"ptx(
.version 6.0
.target sm_50
.address_size 64

.extern .shared .align 1 .b8 part[];

.visible .entry add(.param .u64 out, .param .u64 in, .param .u8 addend) {
  .reg .u32 %group, %byte, %addend;
  .reg .u64 %out, %in, %at;
  ld.param.u64 %out, [out];
  ld.param.u64 %in, [in];
  ld.param.u8 %addend, [addend];
  mov.u32 %group, %ctaid.x;
  cvt.u64.u32 %at, %group;
  add.u64 %out, %out, %at;
  add.u64 %in, %in, %at;
  ld.u8 %byte, [%in];
  add.u32 %byte, %byte, %addend;
  st.u8 [%out], %byte;
  ret;
}

.visible .entry mark(.param .u64 out) {
  .reg .pred %other;
  .reg .u32 %x, %y, %z, %width, %height, %index, %byte;
  .reg .u64 %out, %at;
  mov.u32 %x, %tid.x;
  mov.u32 %y, %tid.y;
  mov.u32 %z, %tid.z;
  or.b32 %x, %x, %y;
  or.b32 %x, %x, %z;
  setp.ne.u32 %other, %x, 0;
  @%other ret;

  mov.u32 %x, %ctaid.x;
  mov.u32 %y, %ctaid.y;
  mov.u32 %z, %ctaid.z;
  mov.u32 %width, %nctaid.x;
  mov.u32 %height, %nctaid.y;
  mad.lo.u32 %index, %z, %height, %y;
  mad.lo.u32 %index, %index, %width, %x;
  cvt.u64.u32 %at, %index;
  ld.param.u64 %out, [out];
  add.u64 %out, %out, %at;

  mov.u32 %x, %ntid.x;
  mov.u32 %y, %ntid.y;
  mov.u32 %z, %ntid.z;
  mul.lo.u32 %x, %x, %y;
  ld.u8 %byte, [%out];
  mad.lo.u32 %byte, %x, %z, %byte;
  st.u8 [%out], %byte;
  ret;
}

.visible .entry reverse(.param .u64 out, .param .u64 in) {
  .reg .pred %more;
  .reg .u32 %group, %size, %first, %end, %cursor, %byte;
  .reg .u64 %out, %in, %base;
  ld.param.u64 %out, [out];
  ld.param.u64 %in, [in];
  mov.u32 %group, %ctaid.x;
  mov.u32 %size, %dynamic_smem_size;
  mul.wide.u32 %base, %group, %size;
  add.u64 %out, %out, %base;
  add.u64 %in, %in, %base;
  mov.u32 %first, part;
  add.u32 %end, %first, %size;
  mov.u32 %cursor, %first;
forwards:
  ld.u8 %byte, [%in];
  st.shared.u8 [%cursor], %byte;
  add.u64 %in, %in, 1;
  add.u32 %cursor, %cursor, 1;
  setp.ne.u32 %more, %cursor, %end;
  @%more bra forwards;
backwards:
  sub.u32 %cursor, %cursor, 1;
  ld.shared.u8 %byte, [%cursor];
  st.u8 [%out], %byte;
  add.u64 %out, %out, 1;
  setp.ne.u32 %more, %cursor, %first;
  @%more bra backwards;
  ret;
}
)ptx";

}  // namespace se::conformance

#endif  // SE_TOOLS_CONFORMANCE_CASES_KERNELS_PTX_H_
