// Guards, poison, leaks and races.
#include <array>
#include <bit>
#include <cmath>
#include <mutex>

#include "conformance/fixture.h"

namespace se::conformance {
namespace {

// An executor with checks, and what it reports.
class Checked {
 public:
  explicit Checked(uint32_t checks) {
    const SE_AllocatorOptions pool = Pool();
    auto options = Sized<SE_ExecutorOptions>();
    options.checks = checks;
    options.device_allocator = &pool;
    options.on_report = OnReport;
    options.user_data = this;
    options.destructor = [](void* self) {
      Counter::Count(static_cast<Checked*>(self)->closed_.data());
    };
    executor_ = Open(options);
  }
  Checked(const Checked&) = delete;
  Checked& operator=(const Checked&) = delete;
  ~Checked() {
    executor_.Release();
    closed_.Await(1, "the executor's destructor");
  }

  void Close() { executor_.Release(); }
  SE_Executor* executor() const { return executor_; }
  // "key label offset;" for each report so far.
  std::string reports() {
    const std::lock_guard lock(mutex_);
    return reports_;
  }

 private:
  static SE_AllocatorOptions Pool() {
    auto options = Sized<SE_AllocatorOptions>();
    options.strategy = SE_STRATEGY_POOL;
    return options;
  }
  static void OnReport(void* data, const SE_Report* report) {
    auto& self = *static_cast<Checked*>(data);
    const std::lock_guard lock(self.mutex_);
    self.reports_ += std::string(report->key) + " " + report->label + " " +
                     std::to_string(report->offset) + ";";
  }

  Owned<SE_Executor> executor_;
  Counter closed_;
  std::mutex mutex_;
  std::string reports_;
};

CASE(check, no_false_alarm, "Correct work draws no report from any check.") {
  Checked checked(SE_CHECK_GUARDS | SE_CHECK_POISON | SE_CHECK_RACES);
  const auto allocator = AllocatorOf(checked.executor());
  const auto first = NewStream(checked.executor());
  const auto second = NewStream(checked.executor());
  for (const uint64_t size : {1, 13, 4096, 4097, 13}) {
    const Buffer source = Allocate(allocator, size, first);
    const Buffer destination = Allocate(allocator, size, second);
    Fill(first, source, 1);
    OK(Stream_WaitStream(second, first, nullptr));
    Copy(second, destination, source);
  }
  OK(Executor_SynchronizeAll(checked.executor(), Patience()));
  OK(Allocator_Check(allocator, nullptr));
  if (!checked.reports().empty()) Fail("reported: " + checked.reports());
}

CASE(check, poison, "With poison, new memory reads as NaN.") {
  const Checked checked(SE_CHECK_POISON);
  const Bytes bytes = Read(Allocate(AllocatorOf(checked.executor()), 4));
  const auto value = std::bit_cast<float>(
      std::array<uint8_t, 4>{bytes[0], bytes[1], bytes[2], bytes[3]});
  EXPECT(std::isnan(value));
}

CASE(check, guards, "A write just outside a buffer is reported.") {
  if ((Device().flags & SE_DEVICE_HOST_ADDRESSABLE) == 0) {
    Skip("the host cannot write outside this device's buffers");
  }
  Checked checked(SE_CHECK_GUARDS);
  const auto allocator = AllocatorOf(checked.executor());
  const Buffer buffer = Allocate(allocator, 13, nullptr, "odd");
  auto* bytes = static_cast<uint8_t*>(Describe(buffer).host_address);
  ++bytes[-1];
  ++bytes[13];
  OK(Allocator_Check(allocator, nullptr));
  ExpectMention(checked.reports(), "guard-before odd -1;");
  ExpectMention(checked.reports(), "guard-after odd 13;");
}

CASE(check, leaks, "A buffer that is live at close is reported.") {
  Checked checked(SE_CHECK_LEAKS);
  const Buffer buffer =
      Allocate(AllocatorOf(checked.executor()), 13, nullptr, "forgotten");
  checked.Close();
  OK(Executor_SynchronizeAll(Executor(), Patience()));
  ExpectMention(checked.reports(), "leak forgotten");
}

CASE(check, races, "Accesses that nothing orders are reported.") {
  Checked checked(SE_CHECK_RACES);
  const auto first = NewStream(checked.executor());
  const auto second = NewStream(checked.executor());
  const Buffer buffer =
      Allocate(AllocatorOf(checked.executor()), 128, nullptr, "shared");
  // The gate keeps the accesses apart in time, but does not order them.
  const Gate gate(first);
  Fill(first, buffer.Part(0, 64), 1);
  Fill(second, buffer.Part(64, 64), 2);
  EXPECT(checked.reports().empty());
  Fill(second, buffer.Part(32, 64), 3);
  Synchronize(second);
  gate.Open();
  Synchronize(first);
  ExpectMention(checked.reports(), "race-write-write shared 32;");
}

}  // namespace
}  // namespace se::conformance
