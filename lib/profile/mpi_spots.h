// Says of a stack whether it is in MPI, and where the program was.
#pragma once

#include "absl/container/node_hash_map.h"
#include "lib/profile/landmarks.h"

namespace spind {

struct MpiSpot {
  bool inside = false;
  // The routine that the program called. Empty outside one, as in the code of a binding.
  std::string routine;
  // The user's own line. It is null if there is none.
  const v1::Frame* line = nullptr;
  // Work in this stack copies or reduces data.
  bool copies = false;
};

// Whether a thread inside MPI is doing something itself, and is not waiting for a peer.
inline bool IsWorkInMpi(State state, WaitReason reason) {
  return state == State::kWork || reason == WaitReason::kIo || reason == WaitReason::kPageFault;
}

class MpiSpots {
 public:
  explicit MpiSpots(const v1::Stacks& stacks) : stacks_(stacks) {}

  // The result lives as long as this object does.
  const MpiSpot& At(uint32_t node);

 private:
  struct Traits {
    bool of_mpi;
    bool copies;
  };
  const Traits& TraitsOf(const v1::Frame* frame);

  const v1::Stacks& stacks_;
  absl::node_hash_map<uint32_t, MpiSpot> spots_;
  absl::node_hash_map<const v1::Frame*, Traits> traits_;
};

}  // namespace spind
