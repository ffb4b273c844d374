#include "lib/profile/mpi_spots.h"

#include "lib/catalog/mpi.h"
#include "lib/catalog/runtimes.h"

namespace spind {

const MpiSpots::Traits& MpiSpots::TraitsOf(const v1::Frame* frame) {
  const auto [entry, is_new] = traits_.try_emplace(frame);
  if (is_new)
    entry->second = {IsMpiCall(*frame) || IsMpiLibrary(frame->library()),
                     MeaningOfFunction(frame->name()).meaning == WaitFrame::kMovesData};
  return entry->second;
}

const MpiSpot& MpiSpots::At(uint32_t node) {
  const auto [entry, is_new] = spots_.try_emplace(node);
  MpiSpot& spot = entry->second;
  if (!is_new) return spot;
  const Frames frames = FramesOf(stacks_, node);
  const auto first =
      std::ranges::find_if(frames, [&](const v1::Frame* frame) { return TraitsOf(frame).of_mpi; });
  spot.line = OwnLine({frames.begin(), first});
  spot.inside = first != frames.end();
  if (!spot.inside) return spot;
  if (const v1::Frame* call = MpiCall(frames)) spot.routine = MpiRoutineNamed(call->name());
  // The C library's functions that copy have no names without its debug symbols.
  const v1::Frame& leaf = *frames.back();
  spot.copies = std::any_of(first, frames.end(),
                            [&](const v1::Frame* one) { return TraitsOf(one).copies; }) ||
                (KindOf(leaf) == FrameKind::kNative && !IsOwnNative(leaf) && !IsNamed(leaf) &&
                 MpiRoutineBlocks(spot.routine));
  return spot;
}

}  // namespace spind
