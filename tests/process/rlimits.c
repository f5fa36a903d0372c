/* The system's own limits, which take effect at each point of the workload. */
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "process/workload.h"

static int limited_resource;
static int limited_from_call;
static uint64_t spare_bytes;

static void SetSoftLimit(rlim_t value) {
  struct rlimit limit;
  CHECK(getrlimit(limited_resource, &limit) == 0);
  limit.rlim_cur = value < limit.rlim_max ? value : limit.rlim_max;
  CHECK(setrlimit(limited_resource, &limit) == 0);
}

static uint64_t MappedBytes(void) {
  uint64_t pages = 0;
  FILE* file = fopen("/proc/self/statm", "r");
  CHECK(file != NULL && fscanf(file, "%lu", &pages) == 1);
  fclose(file);
  return pages * getpagesize();
}

static void LimitInTime(int calls) {
  if (calls != limited_from_call) return;
  SetSoftLimit(limited_resource == RLIMIT_AS ? MappedBytes() + spare_bytes : 0);
}

/* Before its first call, the workload is certain to need more than it has. */
static void RunLimited(int from_call, const char* words) {
  Api();
  limited_from_call = from_call;
  LimitInTime(0);
  SE_Status* status = RunWorkload("host:0", LimitInTime);
  SetSoftLimit(RLIM_INFINITY);
  if (status != NULL || (from_call == 0 && spare_bytes == 0)) {
    ExpectAt(__FILE__, __LINE__, status, SE_RESOURCE_EXHAUSTED, words);
  }
  ExpectAt(__FILE__, __LINE__, RunWorkload("host:0", NULL), SE_OK, "");
}

static void RunWithLittleAddressSpace(int from_call) {
  RunLimited(from_call, "");
}

void LittleAddressSpaceGivesAnErrorThatPasses(void) {
#if defined(SE_SANITIZED)
  Skip("a sanitizer maps memory of its own");
#endif
  const uint64_t spares[] = {0, MIB, 4 * MIB, 10 * MIB, 20 * MIB, 100 * MIB};
  limited_resource = RLIMIT_AS;
  for (size_t i = 0; i < COUNT_OF(spares); ++i) {
    spare_bytes = spares[i];
    for (int call = 0; call < kWorkloadCalls; ++call) {
      InChild(RunWithLittleAddressSpace, call);
    }
  }
}

static void* EndAtOnce(void* data) { return data; }

static void RunWithNoMoreThreads(int from_call) {
  enum { kNobody = 65534 };
  Api();
  if (getuid() == 0 && setuid(kNobody) != 0) Skip("root has no such limit");
  SetSoftLimit(0);
  pthread_t thread;
  if (pthread_create(&thread, NULL, EndAtOnce, NULL) == 0) {
    Skip("this system does not enforce the limit");
  }
  SetSoftLimit(RLIM_INFINITY);
  RunLimited(from_call, "ulimit -u");
}

void ALimitOnThreadsGivesAnErrorThatPasses(void) {
#if defined(SE_SANITIZED)
  Skip("a sanitizer starts threads of its own");
#endif
  limited_resource = RLIMIT_NPROC;
  for (int call = 0; call < kWorkloadCalls; ++call) {
    InChild(RunWithNoMoreThreads, call);
  }
}
