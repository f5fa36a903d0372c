// Counts, and fails on demand, what the runtime asks of the system. Calls that
// the test program itself makes, or a driver linked into it, are left alone.
#ifndef SE_TESTS_SUPPORT_SYSTEM_FAULTS_H_
#define SE_TESTS_SUPPORT_SYSTEM_FAULTS_H_

#include <atomic>
#include <cstdint>

namespace se::test {

class FaultCounter {
 public:
  uint64_t calls() const { return calls_; }
  uint64_t fired() const { return fired_; }

  // Fails the nth call from now, counting from 1, and perhaps all later ones.
  void Arm(uint64_t nth, bool persistent) {
    first_ = calls_ + nth;
    last_ = persistent ? UINT64_MAX : first_.load();
  }
  void Disarm() { last_ = 0; }

  bool Fires() {
    const uint64_t number = ++calls_;
    const bool fires = number <= last_ && number >= first_;
    fired_ += fires ? 1 : 0;
    return fires;
  }

 private:
  std::atomic<uint64_t> calls_{0};
  std::atomic<uint64_t> fired_{0};
  std::atomic<uint64_t> first_{0};
  std::atomic<uint64_t> last_{0};
};

// ThreadSanitizer keeps the heap to itself.
bool CanFailTheHeap();

// The library must be loaded before either is first called.
FaultCounter& HeapFaults();
FaultCounter& ThreadFaults();

}  // namespace se::test

#endif  // SE_TESTS_SUPPORT_SYSTEM_FAULTS_H_
