#ifndef SE_EXAMPLES_MPI_WORLD_H_
#define SE_EXAMPLES_MPI_WORLD_H_

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace histogram {

// MPI, from its start to its end. An error in MPI itself ends the whole job, as
// it does by default, so no call's result is checked.
class World {
 public:
  World(int* argc, char*** argv);
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  int rank() const { return rank_; }
  int size() const { return size_; }
  // Among the ranks on this machine.
  int local_rank() const { return local_rank_; }
  int local_size() const { return local_size_; }

  // An error unless a runtime thread may call MPI, while no other thread does.
  absl::Status CheckThreads() const;

  // Every rank must call these two at the same point.

  // Gives each rank's text.
  std::vector<std::string> AllGather(const std::string& text) const;
  // Gives all ranks the same status: the failure of the lowest rank that has
  // one. So they go on together or stop together, and none is left waiting.
  absl::Status Agree(const absl::Status& status) const;

 private:
  int rank_ = 0;
  int size_ = 0;
  int local_rank_ = 0;
  int local_size_ = 0;
  int thread_level_ = 0;
};

}  // namespace histogram

#endif  // SE_EXAMPLES_MPI_WORLD_H_
