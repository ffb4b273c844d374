// What the reader needs to know about machine code. The files named *_x86.cc supply it.
#pragma once

#include <map>
#include <set>

#include "bpf/abi/stack.h"
#include "daemon/reader/cfi.h"

namespace spind {

extern const uint16_t kElfMachine;

bool FillsGotSlot(uint32_t relocation_type);

bool FollowsCall(const ElfFile& file, Address return_address);

// Whether a probe here makes the kernel single-step the instruction, which costs more.
bool IsSingleStepped(const ElfFile& file, Address address);

// For the code from `start` to `end`, these return the targets of its jumps to other code and of
// its calls, and the functions whose addresses it takes.
std::set<Address> JumpsOutOf(const ElfFile& file, Address start, Address end);
std::set<Address> CallsIn(const ElfFile& file, Address start, Address end);
std::set<Address> CodeAddressesTakenIn(const ElfFile& file, Address start, Address end);
// For the code from `start` to `end`, these return the constants that it refers to, in order;
// whether it has a pause instruction; and how many floating-point multiplications it has.
std::vector<Address> DataReferredToIn(const ElfFile& file, Address start, Address end);
bool HoldsPause(const ElfFile& file, Address start, Address end);
int CountMultiplications(const ElfFile& file, Address start, Address end);

// Whether `address` is in a short loop that stores or computes, and that makes no call.
bool IsInWorkingLoop(ElfFile& file, Address address);

// Whether a thread that was interrupted at `address` was executing a pause instruction.
bool IsAtPause(ElfFile& file, Address address);

struct PollLoop {
  bool timed;  // it reads a clock
  std::vector<Address> instructions;
};

// The busy-wait loop that the instruction at `address` lies on, if any. For a return address, the
// loop that the call before it lies on. docs/spin.md has the rule.
std::optional<PollLoop> FindPollLoop(ElfFile& file, Address address, bool is_return);

// Derives rules for a function that has no CFI, by following what it does to the stack pointer.
// Each rule applies from its address up to the next rule's.
std::map<Address, abi::Rule> DeriveRules(const ElfFile& file, Address function, Address end);

// The same for code whose functions have no known starts. It follows each instruction from `start`
// to `end` onward to a return, and so needs no more than the code itself.
std::map<Address, abi::Rule> DeriveRulesFromExits(const ElfFile& file, Address start, Address end);

// Guesses where functions are in bare code: one ends where control neither flows nor branches on.
std::vector<CfiFunction> SplitIntoFunctions(const ElfFile& file, Address start, Address end);

// The bounds of a function's pieces of about `bytes` each, from its start to its end.
std::vector<Address> CutBetweenInstructions(const ElfFile& file, CfiFunction function,
                                            uint64_t bytes);

struct Exits {
  std::set<Address> returns;
  std::map<Address, Address> jumps;  // to other code or to its own start, with their targets
};

// A probe inside an instruction would damage the job, so `returns` has only those that are sure to
// be instructions. `entry` is where control comes into the function.
Exits FindExits(ElfFile& file, CfiFunction function, Address entry);

}  // namespace spind
