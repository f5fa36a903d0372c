#include "impl/base/no_memory.h"

#include <atomic>
#include <cstdio>
#include <cstring>

#include "impl/base/process.h"
#include "kit/shortage.h"

namespace se::impl {
namespace {

// Each is written once, by the thread that claims it. Limits seldom change, so
// a few are enough.
struct NoMemoryTexts {
  struct Entry {
    std::atomic<bool> claimed;
    std::atomic<bool> written;
    char text[200];
  };
  Entry entries[32];
};

}  // namespace

const char* WithMemoryLimit(const char* words) {
  const kit::Limit limit = kit::MemoryLimitBehindRefusal();
  if (!limit) return words;
  char text[sizeof(NoMemoryTexts::Entry::text)];
  std::snprintf(text, sizeof(text), "%s; %s", words, limit.text());
  for (auto& entry : AcrossForks<NoMemoryTexts>().entries) {
    if (!entry.claimed.exchange(true)) {
      std::memcpy(entry.text, text, sizeof(text));
      entry.written = true;
    }
    if (entry.written && std::strcmp(entry.text, text) == 0) return entry.text;
  }
  return words;
}

}  // namespace se::impl
