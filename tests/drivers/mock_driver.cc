#include "drivers/mock_driver.h"

#include <array>
#include <atomic>
#include <cstdio>

#include "drivers/mock_entry.h"
#include "drivers/mock_state.h"

namespace se::mock {
namespace {

// Some entries take no device, so each driver needs functions of its own.
struct Slot {
  SE_InitDriverFn init;
  decltype(SE_DriverFn::count_devices) count_devices;
  decltype(SE_DriverFn::describe_device) describe_device;
  decltype(SE_DriverFn::open_device) open_device;
  decltype(SE_DriverFn::get_group) get_group;
  decltype(SE_DriverPeerFn::can_copy) can_copy;
};

SE_Code Init(State& state, const SE_DriverParams* /*params*/,
             const SE_DriverFn** driver, SE_Error* /*error*/) {
  *driver = &state.table;
  return SE_OK;
}

template <uint32_t kSlot, auto kFunction, typename Result, typename... Args>
Result InSlot(Args... args) {
  return kFunction(StateInSlot(kSlot), args...);
}

template <uint32_t... kSlot>
constexpr std::array<Slot, kMaxDrivers> MakeSlots(
    std::integer_sequence<uint32_t, kSlot...> /*slots*/) {
  return {Slot{InSlot<kSlot, Init>, InSlot<kSlot, CountDevices>,
               InSlot<kSlot, DescribeDevice>, InSlot<kSlot, OpenDevice>,
               InSlot<kSlot, GetGroup>, InSlot<kSlot, CanCopy>}...};
}

constexpr std::array<Slot, kMaxDrivers> kSlots =
    MakeSlots(std::make_integer_sequence<uint32_t, kMaxDrivers>());

class Controls final : public Driver {
 public:
  Controls(uint32_t slot, Options options) {
    if (options.name.empty()) options.name = "mock" + std::to_string(slot);
    state_.slot = slot;
    state_.devices.resize(options.device_count);
    state_.options = std::move(options);
    const Options& chosen = state_.options;
    SE_DriverFn& table = state_.table;
    table.struct_size = sizeof(table);
    table.major = SE_ABI_MAJOR;
    table.minor = SE_ABI_MINOR;
    table.name = chosen.name.c_str();
    table.concurrency = chosen.concurrency;
    table.count_devices = kSlots[slot].count_devices;
    table.describe_device = kSlots[slot].describe_device;
    table.open_device = kSlots[slot].open_device;
    if (chosen.queues || chosen.transfer || chosen.peer || chosen.kernels ||
        chosen.native_handles || chosen.pinning != Pinning::kNone) {
      table.get_group = kSlots[slot].get_group;
    }
    state_.peer_table.struct_size = sizeof(SE_DriverPeerFn);
    state_.peer_table.can_copy = kSlots[slot].can_copy;
    FillTables(state_);
  }

  State& state() { return state_; }

  SE_InitDriverFn init() const override { return kSlots[state_.slot].init; }
  std::string device(uint32_t ordinal) const override {
    return state_.options.name + ":" + std::to_string(ordinal);
  }

  std::vector<std::string> breaches() const override {
    const auto lock = Lock();
    return state_.breaches;
  }
  uint64_t calls(Call call) const override {
    const auto lock = Lock();
    return state_.calls[call];
  }
  uint64_t created(Object object) const override {
    const auto lock = Lock();
    return state_.created[object];
  }
  uint64_t live(Object object) const override {
    const auto lock = Lock();
    return state_.live[object];
  }
  uint64_t device_bytes() const override {
    const auto lock = Lock();
    uint64_t bytes = 0;
    for (const Device& device : state_.devices) bytes += device.used_bytes;
    return bytes;
  }
  uint64_t pinned_bytes() const override {
    const auto lock = Lock();
    uint64_t bytes = 0;
    for (const Device& device : state_.devices) {
      for (const auto& [address, block] : device.pinned) bytes += block->size;
    }
    return bytes;
  }
  bool WaitUntilLive(Object object, uint64_t count) override {
    return Await([&] { return state_.live[object] == count; });
  }
  bool WaitForCalls(Call call, uint64_t at_least) override {
    return Await([&] { return state_.calls[call] >= at_least; });
  }

  void FailCall(Call call, uint64_t nth, Fault fault) override {
    const auto lock = Lock();
    state_.failing_call = call;
    state_.call_trigger = {nth, std::move(fault)};
  }
  void FailQueuedWork(uint64_t nth, Fault fault) override {
    const auto lock = Lock();
    state_.work_trigger = {nth, std::move(fault)};
  }
  void LoseDevice(uint32_t ordinal) override {
    const auto lock = Lock();
    state_.Lose(ordinal, {SE_INTERNAL, "the device fell off the bus"});
  }
  void ClearFaults() override {
    const auto lock = Lock();
    state_.call_trigger = state_.work_trigger = {};
  }
  uint64_t faults_fired() const override {
    const auto lock = Lock();
    return state_.faults_fired;
  }

  void HoldQueues() override {
    const auto lock = Lock();
    state_.held = true;
  }
  void ResumeQueues() override {
    const auto lock = Lock();
    state_.held = false;
    state_.WakeQueues();
  }
  void AdvanceClock(uint64_t nanoseconds) override {
    const auto lock = Lock();
    state_.stopped_clock_ns = state_.ClockNs() + nanoseconds;
  }

  void* CreateNativeQueue(uint32_t ordinal) override {
    const auto lock = Lock();
    return state_.StartQueue(ordinal).get();
  }
  void DestroyNativeQueue(void* queue) override {
    const auto lock = Lock();
    state_.DestroyQueue(*state_.native_queues.at(queue));
  }
  void Enqueue(void* queue, std::function<void()> work) override {
    const auto lock = Lock();
    state_.Push(*state_.native_queues.at(queue), {.foreign = std::move(work)});
  }
  void* RecordNativeEvent(void* queue) override {
    const auto lock = Lock();
    return state_.Record(*state_.native_queues.at(queue)).get();
  }
  void DestroyNativeEvent(void* event) override {
    const auto lock = Lock();
    state_.DestroyEvent(*state_.native_events.at(event));
  }
  void WaitNativeEvent(void* queue, void* event) override {
    const auto lock = Lock();
    state_.Push(*state_.native_queues.at(queue),
                {.wait = state_.native_events.at(event)});
  }
  bool IsNativeEventDone(void* event) override {
    const auto lock = Lock();
    return state_.native_events.at(event)->done;
  }
  bool IsNativeAlive(void* native) const override {
    const auto lock = Lock();
    return state_.native_queues.contains(native) ||
           state_.native_events.contains(native);
  }

 private:
  std::unique_lock<std::mutex> Lock() const {
    return std::unique_lock(state_.mutex);
  }
  bool Await(const std::function<bool()>& condition) {
    auto lock = Lock();
    return state_.changed.wait_for(lock, std::chrono::seconds(10), condition);
  }

  mutable State state_;
};

// Never destroyed: the runtime's threads may call a driver during exit.
std::array<std::atomic<Controls*>, kMaxDrivers> drivers;
std::atomic<uint32_t> driver_count;

}  // namespace

State& StateInSlot(uint32_t slot) { return drivers[slot].load()->state(); }

Options BlockingTier() { return {}; }

Options NativeTier() {
  Options options;
  options.device_count = 2;
  options.concurrency = SE_CONCURRENCY_FREE;
  options.device_flags = SE_DEVICE_RAW_ADDRESSES;
  options.alignment = 256;
  options.queues = true;
  options.transfer = true;
  options.peer = true;
  options.kernels = true;
  options.native_handles = true;
  options.memory_usage = true;
  options.pinning = Pinning::kBoth;
  return options;
}

Driver& Driver::Create(Options options) {
  const uint32_t slot = driver_count++;
  if (slot >= kMaxDrivers || options.device_count > kMaxDevices) {
    std::fprintf(stderr, "There is room for %u mock drivers of %u devices\n",
                 kMaxDrivers, kMaxDevices);
    std::abort();
  }
  drivers[slot] =
      std::make_unique<Controls>(slot, std::move(options)).release();
  return *drivers[slot];
}

}  // namespace se::mock
