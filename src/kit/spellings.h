// How people write the values of settings, for the runtime, its drivers and its
// tools alike.
#ifndef SE_KIT_SPELLINGS_H_
#define SE_KIT_SPELLINGS_H_

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

namespace se::kit {

// `text` without the spaces and quotes around it. Env files and service
// managers pass on quotes that a shell would have taken off.
inline std::string_view Bare(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\n\v\f\r";
  constexpr std::pair<std::string_view, std::string_view> kQuotes[] = {
      {"\"", "\""}, {"'", "'"}, {"\u201C", "\u201D"}, {"\u2018", "\u2019"}};
  for (size_t before = text.npos; text.size() != before;) {
    before = text.size();
    text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
    text.remove_suffix(text.size() - (text.find_last_not_of(kSpaces) + 1));
    for (const auto& [opening, closing] : kQuotes) {
      // Those of "a":"b" are no pair.
      if (text.starts_with(opening) && text.size() > opening.size() &&
          text.find(closing, opening.size()) == text.size() - closing.size()) {
        text.remove_prefix(opening.size());
        text.remove_suffix(closing.size());
      }
    }
  }
  return text;
}

// True for on, true, yes and 1; false for off, false, no, 0 and none.
inline std::optional<bool> ParseSwitch(std::string_view text) {
  constexpr std::pair<std::string_view, bool> kWords[] = {
      {"on", true},  {"true", true}, {"yes", true},
      {"1", true},   {"off", false}, {"false", false},
      {"no", false}, {"0", false},   {"none", false}};
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c | ' ' : c; };
  text = Bare(text);
  for (const auto& [word, on] : kWords) {
    if (std::ranges::equal(text, word, {}, lower)) return on;
  }
  return std::nullopt;
}

inline bool IsOn(std::string_view text) { return ParseSwitch(text) == true; }
inline bool IsOff(std::string_view text) { return ParseSwitch(text) == false; }

// The file that a setting names, or empty if it is null or only a switch.
inline std::string_view NamedFile(const char* setting) {
  return setting == nullptr || ParseSwitch(setting) ? "" : Bare(setting);
}

}  // namespace se::kit

#endif  // SE_KIT_SPELLINGS_H_
