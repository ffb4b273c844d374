#include "daemon/assemble/code_table.h"

#include "daemon/assemble/stack_table.h"
#include "lib/profile/sums.h"

namespace spind {
namespace {

struct SpotSums {
  v1::CodeSpot spot;
  const Location* callee = nullptr;
  double callee_s = 0;
  const StackNode* last_stack = nullptr;  // so that a recursive call counts once
};

using Spots = absl::flat_hash_map<const Location*, SpotSums>;

// Only some locations hold code. The others in the same piece find it through their addresses.
class Pieces {
 public:
  explicit Pieces(const Spots& spots) {
    for (const auto& [location, sums] : spots) {
      if (!location->code) continue;
      v1::Code& code = pieces_[{location->module.get(), location->code->address()}];
      if (code.has_frame()) continue;
      *code.mutable_frame() = ToFrame(*location);
      code.mutable_frame()->clear_line();
      code.mutable_frame()->clear_file();
      code.set_address(location->code->address());
      code.set_instructions(location->code->instructions());
    }
  }

  void Add(const Location& location, const SpotSums& sums) {
    const uint64_t address = location.name.address();
    const auto after = pieces_.upper_bound({location.module.get(), address});
    if (after == pieces_.begin() || std::prev(after)->first.first != location.module.get()) return;
    v1::Code& code = std::prev(after)->second;
    const uint64_t at = address - code.address();
    if (at >= code.instructions().size()) return;
    const bool polls = location.facts && location.facts->polls() && sums.spot.spin_s() > 0;
    code.set_seconds(code.seconds() + (polls ? sums.spot.seconds() : sums.spot.own_s()));
    v1::CodeSpot& spot = *code.add_spots() = sums.spot;
    spot.set_at(at);
    spot.set_line(location.name.line());
    if (sums.callee != nullptr) spot.set_callee(ToFrame(*sums.callee).name());
    if (!polls) return;
    for (const int32_t step : location.facts->loop()) {
      if (at + step >= code.instructions().size()) continue;
      v1::CodeSpot& on_loop = *code.add_spots();
      on_loop.set_at(at + step);
      on_loop.set_polls(true);
    }
  }

  void MoveTo(v1::Stacks& stacks) {
    google::protobuf::RepeatedPtrField<v1::Code> all;
    for (auto& [key, code] : pieces_) *all.Add() = std::move(code);
    spind::Add(*stacks.mutable_code(), all);
  }

 private:
  std::map<std::pair<const Module*, uint64_t>, v1::Code> pieces_;
};

}  // namespace

void CodeTable::Add(const Share& share) {
  if (share.bucket != abi::kOnCpu || !share.context->stack) return;
  Sums& sums = by_stack_[share.context->stack.get()];
  sums.seconds += share.seconds;
  sums.spin_s += share.activity.kind == Activity::Kind::kSpin ? share.seconds : 0;
  sums.samples += share.samples;
}

void CodeTable::WriteTo(v1::Stacks& stacks) const {
  Spots spots;
  for (const auto& [leaf, sums] : by_stack_) {
    const Location* callee = nullptr;
    for (const StackNode* node = leaf; node != nullptr; node = node->caller.get()) {
      const Location& location = *node->location;
      if (location.kind != Location::Kind::kNative) continue;
      if (location.facts && location.facts->stray()) break;
      const Location* called = std::exchange(callee, &location);
      SpotSums& at = spots[&location];
      if (std::exchange(at.last_stack, leaf) == leaf) continue;
      at.spot.set_seconds(at.spot.seconds() + sums.seconds);
      at.spot.set_spin_s(at.spot.spin_s() + sums.spin_s);
      at.spot.set_samples(at.spot.samples() + sums.samples);
      if (called == nullptr) at.spot.set_own_s(at.spot.own_s() + sums.seconds);
      if (sums.seconds > at.callee_s) at.callee = called, at.callee_s = sums.seconds;
    }
  }
  Pieces pieces(spots);
  for (const auto& [location, sums] : spots) pieces.Add(*location, sums);
  pieces.MoveTo(stacks);
}

}  // namespace spind
