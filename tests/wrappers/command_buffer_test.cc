#include <cstddef>

#include "absl/strings/str_cat.h"
#include "fixture.h"

namespace se::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

using CommandBufferTest = WrapperTest;

SE_Code AddToAll(const SE_HostKernelCall* call, SE_Error* /*error*/) {
  auto* values = static_cast<int*>(call->args[0].data);
  for (size_t i = 0; i < call->args[0].size / sizeof(int); ++i) {
    values[i] += *static_cast<const int*>(call->args[1].data);
  }
  return SE_OK;
}

TEST_F(CommandBufferTest, RecordsOnceAndRunsWithNewSlotsAndScalars) {
  const SE_HostKernel table[] = {{"add", AddToAll, nullptr, 0, 0}};
  const TypedKernel<DeviceSlice<int>, int> add(
      Must(Must(executor.LoadHostModule(table)).GetKernel("add")));
  const auto scratch = Ints({0, 0});
  const auto first = Ints({0, 0});
  const auto second = Ints({0, 0});
  int calls = 0;

  const CommandBuffer commands = Must(executor.CreateCommandBuffer("step"));
  const auto out = Must(commands.AddSlot<int>(2));
  Must(commands.Fill(scratch, 40));
  const Command launch = Must(commands.Launch(add, {}, scratch, 1));
  Must(commands.AddHostFunction([&calls] { ++calls; }));
  Must(commands.Copy(out, scratch, {.after = {launch}, .independent = true}));
  EXPECT_OK(commands.Finalize());
  EXPECT_EQ(Must(commands.Describe()).command_count, 4U);

  EXPECT_OK(stream.Submit(commands, {first}));
  EXPECT_OK(commands.SetScalar(launch, 1, 2));
  EXPECT_OK(stream.Submit(commands, {second}));
  EXPECT_THAT(Fetch(first), ElementsAre(41, 41));
  EXPECT_THAT(Fetch(second), ElementsAre(42, 42));
  EXPECT_EQ(calls, 2);
}

TEST_F(CommandBufferTest, AnOlderRuntimeServesAllElseAndNamesBothVersions) {
  static SE_ExecutorApiFn older = api;
  older.struct_size = offsetof(SE_ExecutorApiFn, CommandBuffer_Create);
  older.minor = 0;
  SE_ASSERT_OK(api.Handle_Retain(executor.handle()));
  const Executor old = Must(Executor::Adopt(&older, executor.handle()));
  EXPECT_OK(Must(old.CreateStream()).Fill(Must(old.Allocate<int>(4)), 1));
  const absl::Status refusal = old.CreateCommandBuffer().status();
  EXPECT_EQ(refusal.code(), absl::StatusCode::kUnimplemented);
  EXPECT_THAT(std::string(refusal.message()),
              AllOf(HasSubstr("ABI 1.0"),
                    HasSubstr(absl::StrCat("ABI 1.", SE_ABI_MINOR))));
}

}  // namespace
}  // namespace se::test
