// A first program: fill memory on the device, read it back and add it up.

#include <iostream>
#include <numeric>
#include <vector>

#include "se_cpp/se.h"

absl::Status Run() {
  SE_ASSIGN_OR_RETURN(se::Runtime runtime, se::Runtime::Load());
  SE_ASSIGN_OR_RETURN(se::Executor executor, runtime.Open());
  SE_ASSIGN_OR_RETURN(se::Stream stream, executor.CreateStream());
  SE_ASSIGN_OR_RETURN(auto sevens, executor.Allocate<int>(6));

  std::vector<int> host(6);
  SE_RETURN_IF_ERROR(stream.Fill(sevens, 7));
  SE_RETURN_IF_ERROR(stream.CopyToHost(absl::MakeSpan(host), sevens));
  SE_RETURN_IF_ERROR(stream.Synchronize());
  std::cout << std::accumulate(host.begin(), host.end(), 0) << "\n";
  return absl::OkStatus();
}

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
