// What one instruction does, in as much detail as we need to recognise a busy-wait.
#pragma once

#include "daemon/reader/instruction_x86.h"

namespace spind {

// A register, the flags, or a slot of the function's own stack frame.
using Place = int64_t;

enum class Role {
  kPlain,
  kNop,  // only the one-byte nop, because compilers pad with longer ones
  kPause,
  kYield,
  kClock,
  kSyscall,  // a yield or not, depending on `number`
  kSwap,     // the atomic instructions that take a lock
  kWork,     // a store, floating point, or any other call: never part of a poll loop
};

struct Effect {
  Role role = Role::kPlain;
  std::vector<Place> reads;
  std::vector<Place> writes;
  bool loads = false;  // from memory outside the frame
  bool branches = false;
  Place number = 0;                 // where a kSyscall finds its number
  std::optional<int64_t> constant;  // what it writes, if that is a constant
};

bool IsStackSlot(Place place);

Effect EffectOf(ElfFile& file, const Instruction& instruction);

// Turns each kSyscall on a path into kYield or kWork.
void ResolveSyscalls(std::vector<Effect>& path);

}  // namespace spind
