// Keeps exit from destroying a vendor's compiler under a thread that is in it.
//
// A compiler such as LLVM has static objects, of which some are made in the
// middle of a compilation. Exit destroys the youngest first, so a handler that
// was registered before them comes too late. But exit begins with the
// thread-local objects of its own thread, and a handler that one of those
// registers is the youngest of all.
#ifndef SE_KIT_EXIT_GUARD_H_
#define SE_KIT_EXIT_GUARD_H_

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

namespace se::kit {

// Each driver's library has a state of its own.
class ExitGuard {
 public:
  using Duration = std::chrono::steady_clock::duration;
  // For a compilation that is under way.
  static constexpr Duration kPatience = std::chrono::seconds(10);
  // Whether work on the vendor's own threads is worth more waiting.
  using IsCompiling = bool (*)(Duration waited);

  // A call that may use the compiler. Exit waits for it; once exit has begun,
  // it is not allowed, and must not be made.
  class Call {
   public:
    Call() {
      ++calls_;
      ++own_calls_;
      const pid_t exiting = exiting_thread_;
      allowed_ = exiting == 0 || exiting == gettid();
    }
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call() {
      --own_calls_;
      --calls_;
    }

    bool allowed() const { return allowed_; }

   private:
    bool allowed_;
  };

  // Call it once the vendor's library is loaded, and as each compilation
  // begins.
  static void Arm(IsCompiling is_compiling = nullptr) {
    if (is_compiling != nullptr) is_compiling_ = is_compiling;
    if (process_.exchange(getpid()) == 0) std::atexit(Close);
    GuardThisThread();
    Renew();
  }

  // After Arm: if this thread comes to exit, the wait goes first.
  static void GuardThisThread() { thread_local const Sentinel sentinel; }

  // Whether the thread that is likeliest to exit is guarded.
  static bool GuardsMainThread() { return guards_main_thread_; }

  // The next best, for an exit on a thread that is not guarded: a handler
  // that is younger than the objects so far. Handlers cannot be taken back, so
  // in the end it gives false; by then a compiler has all its objects.
  static bool Renew() {
    constexpr int kMostRenewals = 16384;
    const pid_t exiting = exiting_thread_;
    if (renewals_ >= kMostRenewals || (exiting != 0 && exiting != gettid()))
      return false;
    ++renewals_;
    return std::atexit(Begin) == 0;
  }

 private:
  static constexpr pid_t kNoThread = -1;

  struct Sentinel {
    Sentinel() {
      if (gettid() == getpid()) guards_main_thread_ = true;
    }
    // Any thread but the main one may simply be ending.
    ~Sentinel() {
      if (gettid() == getpid()) renewals_ = 0;
      Renew();
    }
  };

  // The program's own handlers may follow, and use the compiler.
  static void Begin() {
    pid_t none = 0;
    exiting_thread_.compare_exchange_strong(none, gettid());
    Wait();
  }

  // The vendor's oldest objects go next.
  static void Close() {
    exiting_thread_ = kNoThread;
    Wait();
  }

  static void Wait() {
    if (process_ != getpid()) return;  // the child of a fork has no such thread
    const IsCompiling is_compiling = is_compiling_;
    // All waits share their patience.
    for (; waited_ < kPatience; waited_ += Nap()) {
      // The compiler itself may call exit, and so may a signal's handler.
      if (calls_ == own_calls_ &&
          (is_compiling == nullptr || !is_compiling(waited_))) {
        return;
      }
    }
  }

  static Duration Nap() {
    const auto start = std::chrono::steady_clock::now();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return std::chrono::steady_clock::now() - start;
  }

  static inline constinit std::atomic<pid_t> process_{0};
  static inline constinit std::atomic<pid_t> exiting_thread_{0};
  static inline constinit std::atomic<int> calls_{0};
  static inline constinit thread_local int own_calls_ = 0;
  static inline constinit std::atomic<int> renewals_{0};
  static inline constinit std::atomic<bool> guards_main_thread_{false};
  static inline constinit std::atomic<IsCompiling> is_compiling_{nullptr};
  static inline constinit Duration waited_{};  // by the exiting thread
};

}  // namespace se::kit

#endif  // SE_KIT_EXIT_GUARD_H_
