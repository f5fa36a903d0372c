#include "world.h"

#include <mpi.h>

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"

namespace histogram {

World::World(int* argc, char*** argv) {
  MPI_Init_thread(argc, argv, MPI_THREAD_SERIALIZED, &thread_level_);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);

  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank_,
                      MPI_INFO_NULL, &machine);
  MPI_Comm_rank(machine, &local_rank_);
  MPI_Comm_size(machine, &local_size_);
  MPI_Comm_free(&machine);
}

World::~World() {
  // mpirun kills the rest when one rank exits with an error, so none may exit
  // before all have printed.
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
}

absl::Status World::CheckThreads() const {
  if (thread_level_ >= MPI_THREAD_SERIALIZED) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "this MPI can be called only from the main thread; use one that has "
      "MPI_THREAD_SERIALIZED");
}

std::vector<std::string> World::AllGather(const std::string& text) const {
  const auto size = static_cast<int>(text.size());
  std::vector<int> sizes(size_);
  MPI_Allgather(&size, 1, MPI_INT, sizes.data(), 1, MPI_INT, MPI_COMM_WORLD);

  std::vector<int> starts(size_);
  std::exclusive_scan(sizes.begin(), sizes.end(), starts.begin(), 0);
  std::string all(starts.back() + sizes.back(), '\0');
  MPI_Allgatherv(text.data(), size, MPI_CHAR, all.data(), sizes.data(),
                 starts.data(), MPI_CHAR, MPI_COMM_WORLD);

  std::vector<std::string> texts(size_);
  for (int i = 0; i < size_; ++i) texts[i] = all.substr(starts[i], sizes[i]);
  return texts;
}

absl::Status World::Agree(const absl::Status& status) const {
  const std::vector<std::string> failures = AllGather(
      status.ok() ? "" : absl::StrCat("rank ", rank_, ": ", status.message()));
  const auto has_failed = [](const std::string& text) { return !text.empty(); };
  const auto first = std::find_if(failures.begin(), failures.end(), has_failed);
  if (first == failures.end()) return absl::OkStatus();
  return absl::AbortedError(absl::StrCat(
      *first, " (", std::count_if(first, failures.end(), has_failed), " of ",
      size_, " ranks failed)"));
}

}  // namespace histogram
