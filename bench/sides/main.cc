// Usage: side_NAME [REQUEST]
//
// Answers the request, or else each line of standard input, with a line of
// JSON. A request is "KEY", "KEY/POINT", "version" or "cases".
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <iostream>
#include <utility>

#include "side.h"

namespace se::bench {
namespace {

void Answer(const Side& side, const std::string& request) {
  if (request == "version") {
    std::printf("\"%s\"", side.version().c_str());
    return;
  }
  if (request == "cases") {
    const char* separator = "[";
    for (const Case& each : side.cases) {
      std::printf("%s\"%s\"", std::exchange(separator, ", "), each.key.c_str());
    }
    std::printf("]");
    return;
  }
  const std::string key = request.substr(0, request.find('/'));
  const auto found = std::ranges::find(side.cases, key, &Case::key);
  if (found == side.cases.end()) Fail("this side has no case " + key);
  uint64_t point = 1;
  if (key != request) {
    const char* end = request.data() + request.size();
    const auto read = std::from_chars(&request[key.size() + 1], end, point);
    Require(read.ec == std::errc() && read.ptr == end && point > 0,
            "a point is a positive number, as in streams/100");
  }
  const char* separator = "{";
  for (const auto& [name, value] : found->sample(point)) {
    std::printf("%s\"%s\": %.6g", separator, name.c_str(), value);
    separator = ", ";
  }
  std::printf("}");
}

// Forking spares each sample the loading of the peer's libraries.
void AnswerInChild(const Side& side, const std::string& request) {
  const pid_t child = fork();
  Require(child >= 0, "cannot fork");
  if (child == 0) {
    Answer(side, request);
    std::fflush(stdout);
    _exit(0);
  }
  int status = 0;
  if (waitpid(child, &status, 0) != child || status != 0) {
    Fail(request + " failed");
  }
}

}  // namespace
}  // namespace se::bench

int main(int argc, char** argv) {
  const se::bench::Side side = se::bench::ThisSide();
  if (argc > 1) {
    se::bench::Answer(side, argv[1]);
    std::printf("\n");
    return 0;
  }
  for (std::string request; std::getline(std::cin, request);) {
    se::bench::AnswerInChild(side, request);
    // Only now, or the child's exit would disturb the next side.
    std::printf("\n");
    std::fflush(stdout);
  }
  return 0;
}
