#include "impl/base/intern.h"

#include <mutex>
#include <set>
#include <string>

#include "impl/base/process.h"

namespace se::impl {
namespace {

struct InternedTexts {
  std::mutex mutex;
  std::set<std::string> texts;
};

}  // namespace

const char* Intern(absl::string_view text) {
  auto& interned = PerProcess<InternedTexts>();
  const std::lock_guard lock(interned.mutex);
  return interned.texts.emplace(text).first->c_str();
}

}  // namespace se::impl
