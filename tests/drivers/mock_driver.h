// A driver for tests, which knows only se_c_api.h. It records each breach of
// the header's contract, counts calls and objects, and fails on demand.
//
//   mock::Driver& driver = mock::Driver::Create(mock::NativeTier());
//   api->Runtime_AddDriver(driver.init());
//   ... open driver.device(), use it, release everything ...
//   EXPECT_TRUE(driver.WaitUntilClosed());
//   EXPECT_THAT(driver.breaches(), IsEmpty());
//
// Its handles are table indices, and a freed one is the next to be issued.
#ifndef SE_TESTS_DRIVERS_MOCK_DRIVER_H_
#define SE_TESTS_DRIVERS_MOCK_DRIVER_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "se_c_api.h"

namespace se::mock {

// Which pairs of SE_DriverPinnedFn the driver has.
enum class Pinning : uint8_t { kNone, kPin, kAllocate, kBoth };

struct Options {
  std::string name;  // default: "mockN", unique in the process
  std::string description = "Mock device";
  uint32_t device_count = 1;  // at most 256
  uint32_t concurrency = SE_CONCURRENCY_ONE_THREAD;
  uint64_t device_flags = 0;  // SE_DEVICE_*
  uint64_t memory_size = uint64_t{1} << 30;
  uint64_t max_allocation_size = 0;
  uint64_t alignment = 2048;

  bool queues = false;
  bool transfer = false;
  bool peer = false;
  bool kernels = false;  // in SE_FORMAT_HOST_TABLE
  bool native_handles = false;
  bool memory_usage = false;
  Pinning pinning = Pinning::kNone;

  // How long a queue dawdles before each piece of work.
  uint64_t latency_ns = 0;
  // For shared modules, whose breaches nobody can ask for.
  bool abort_on_breach = false;
};

// Only the eight required entries.
Options BlockingTier();
// Two devices with every group, raw addresses and a thread per queue.
Options NativeTier();

// clang-format off
enum class Call : uint8_t {
  kCountDevices, kDescribeDevice, kOpenDevice, kCloseDevice, kAllocate,
  kDeallocate, kRead, kWrite, kGetGroup, kMemoryUsage, kCopy, kFill, kCanCopy,
  kPeerCopy, kPin, kUnpin, kAllocatePinned, kDeallocatePinned, kLoadModule,
  kUnloadModule, kGetKernel, kReleaseKernel, kLaunch, kCreateQueue,
  kDestroyQueue, kQueueRead, kQueueWrite, kRecordEvent, kReleaseEvent,
  kQueryEvent, kWaitEvent, kElapsed, kExportMemory, kImportMemory,
  kForgetMemory, kExportContext, kExportQueue, kImportQueue, kExportEvent,
  kImportEvent,
  kAny,  // for calls(): all of them; for FailCall(): all that return a code
};

enum class Object : uint8_t {
  kDevice, kMemory, kPinned, kModule, kKernel, kQueue, kEvent,
  kAny,
};
// clang-format on

struct Fault {
  // With SE_OK, a call reports success but does nothing and outputs nothing.
  SE_Code code = SE_INTERNAL;
  std::string message = "injected fault";
  int64_t native_code = 0;
  bool lose_device = false;
  bool persistent = false;  // every later one fails too
};

// Any thread may call any method.
class Driver {
 public:
  // As a driver is never unloaded, it lasts as long as the process. There is
  // room for 256.
  static Driver& Create(Options options);

  virtual ~Driver() = default;

  virtual SE_InitDriverFn init() const = 0;
  // "mock3:0"
  virtual std::string device(uint32_t ordinal = 0) const = 0;

  // --- What it has seen ---

  virtual std::vector<std::string> breaches() const = 0;
  virtual uint64_t calls(Call call) const = 0;
  virtual uint64_t created(Object object) const = 0;  // imports included
  virtual uint64_t live(Object object) const = 0;
  virtual uint64_t device_bytes() const = 0;  // allocated now
  virtual uint64_t pinned_bytes() const = 0;
  // Teardown is asynchronous. These give false after ten seconds.
  virtual bool WaitUntilLive(Object object, uint64_t count) = 0;
  virtual bool WaitForCalls(Call call, uint64_t at_least) = 0;
  bool WaitUntilClosed() { return WaitUntilLive(Object::kAny, 0); }

  // --- Faults ---

  // Fails the nth such call from now, counting from 1. Replaces an earlier one.
  // Of the calls of query_event, only those that find the event done count.
  virtual void FailCall(Call call, uint64_t nth, Fault fault = {}) = 0;
  // Fails the nth copy, fill or launch that a queue starts from now. That queue
  // skips its later work, and its later events report the fault. A queue that
  // waits for one of those takes only the order.
  virtual void FailQueuedWork(uint64_t nth, Fault fault = {}) = 0;
  // Takes effect when the work that is running has ended, and lasts until the
  // device is closed.
  virtual void LoseDevice(uint32_t ordinal = 0) = 0;
  virtual void ClearFaults() = 0;
  virtual uint64_t faults_fired() const = 0;

  // --- Time ---

  // While held, queues accept work but start none.
  virtual void HoldQueues() = 0;
  virtual void ResumeQueues() = 0;
  // The device's clock starts at 30 days. After the first call of this, it
  // moves only by this.
  virtual void AdvanceClock(uint64_t nanoseconds) = 0;

  // --- The vendor's own API, on native handles ---
  // Native memory is an address, which a test may use directly.

  virtual void* CreateNativeQueue(uint32_t ordinal = 0) = 0;
  virtual void DestroyNativeQueue(void* queue) = 0;
  // work runs on the queue's thread, and may block.
  virtual void Enqueue(void* queue, std::function<void()> work) = 0;
  virtual void* RecordNativeEvent(void* queue) = 0;
  virtual void DestroyNativeEvent(void* event) = 0;
  virtual void WaitNativeEvent(void* queue, void* event) = 0;
  virtual bool IsNativeEventDone(void* event) = 0;
  // Whether a native queue or event has not been destroyed.
  virtual bool IsNativeAlive(void* native) const = 0;
};

}  // namespace se::mock

#endif  // SE_TESTS_DRIVERS_MOCK_DRIVER_H_
