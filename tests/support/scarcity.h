/* Makes the system's resources run out, and come back. For C and C++. */
#ifndef SE_TESTS_SUPPORT_SCARCITY_H_
#define SE_TESTS_SUPPORT_SCARCITY_H_

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* For GoogleTest. A sanitizer needs memory, threads and descriptors too. */
#if defined(SE_SANITIZED)
#define SE_SKIP_IF_SANITIZED() GTEST_SKIP() << "a sanitizer would run short"
#else
#define SE_SKIP_IF_SANITIZED() (void)0
#endif

/* Only the soft one, so that it can be lifted. */
static inline void SetLimit(int resource, rlim_t value) {
  struct rlimit limit;
  if (getrlimit(resource, &limit) != 0) abort();
  limit.rlim_cur = value < limit.rlim_max ? value : limit.rlim_max;
  if (setrlimit(resource, &limit) != 0) abort();
}

static inline void LiftLimit(int resource) {
  SetLimit(resource, RLIM_INFINITY);
}

/* What counts against RLIMIT_AS or RLIMIT_DATA. */
static inline uint64_t BytesCharged(int resource) {
  const char* key = resource == RLIMIT_AS ? "VmSize:" : "VmData:";
  char text[4096] = "";
  const int file = open("/proc/self/status", O_RDONLY);
  if (read(file, text, sizeof(text) - 1) <= 0) abort();
  close(file);
  return strtoull(strstr(text, key) + strlen(key), NULL, 10) << 10;
}

/* Leaves `spare` bytes or descriptors, and gives the limit's value in words. */
static inline const char* LeaveOnly(int resource, uint64_t spare) {
  static char words[32];
  uint64_t limit = 0;
  if (resource == RLIMIT_NOFILE) {
    for (; spare > 0 || fcntl((int)limit, F_GETFD) != -1; ++limit) {
      if (fcntl((int)limit, F_GETFD) == -1) --spare;
    }
  } else {
    limit = BytesCharged(resource) + spare;
  }
  snprintf(words, sizeof(words), ") is %lu", limit);
  SetLimit(resource, limit);
  return words;
}

/* Root has no limit on threads. Gives 0 if the process cannot stop being it. */
static inline int LeaveNoThreads(void) {
  enum { kNobody = 65534 };
  if (getuid() == 0 && setuid(kNobody) != 0) return 0;
  SetLimit(RLIMIT_NPROC, 1);
  return 1;
}

typedef struct Hoard {
  char* start;
  size_t size;
} Hoard;

/* Uses up the process's mappings, until munmap of the hoard. Its start is NULL
 * where they are too many for that. */
static inline Hoard TakeAllMappings(void) {
  const size_t page = getpagesize();
  Hoard hoard = {NULL, page << 21};
  char* start = (char*)mmap(NULL, hoard.size, PROT_NONE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return hoard;
  size_t at = page;
  while (at < hoard.size && mprotect(start + at, page, PROT_READ) == 0) {
    at += 2 * page;
  }
  if (at >= hoard.size) {
    munmap(start, hoard.size);
    return hoard;
  }
  /* mmap is allowed a little more than mprotect. Shared ones never merge. */
  while (mmap(NULL, page, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0) !=
         MAP_FAILED) {
  }
  hoard.start = start;
  return hoard;
}

#endif /* SE_TESTS_SUPPORT_SCARCITY_H_ */
