/* Just enough of a runtime for se-abi-check, with a fault for each macro that
 * the test defines. */
#include <signal.h>
#include <stddef.h>
#include <string.h>

#include "se_c_api.h"

#ifdef EXTRA_EXPORT
SE_EXPORT int se_leaked_helper;
#endif

#ifdef MISSING_IMPORT
void se_absent(void);
#endif

static SE_ExecutorApiFn table;

const SE_ExecutorApiFn* SE_GetApi(uint32_t major) {
  memset(&table, 1, sizeof table); /* No entry is null, and none is called. */
  table.struct_size = sizeof table;
  table.major = SE_ABI_MAJOR;
  table.minor = SE_ABI_MINOR;
#if defined(NULL_ENTRY)
  table.Stream_Copy = NULL;
#elif defined(NULL_LAST_ENTRY)
  memset((char*)(&table + 1) - sizeof(void*), 0, sizeof(void*));
#elif defined(SHORT_TABLE)
  table.struct_size -= sizeof(void*);
#elif defined(UNKNOWN_MINOR)
  table.minor += 1;
#elif defined(NO_NEWEST)
  if (major == 0) return NULL;
#elif defined(NO_TABLE)
  if (major == SE_ABI_MAJOR) return NULL;
#elif defined(ANY_MAJOR)
  major = 0;
#elif defined(CRASH)
  raise(SIGKILL);
#elif defined(MISSING_IMPORT)
  se_absent();
#endif
  return major == 0 || major == SE_ABI_MAJOR ? &table : NULL;
}
