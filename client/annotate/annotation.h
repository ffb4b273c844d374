// One function, line by line and instruction by instruction.
#pragma once

#include "client/views/sections.h"
#include "lib/base/status.h"

namespace spinctl {

struct AnnotatedLine {
  std::string file;
  uint32_t number = 0;
  std::string text;        // empty if the source was not found
  spind::v1::Ledger time;  // with its callees
  spind::v1::Ledger own;
  std::vector<std::string> details;  // what it mostly called, and what it waited for
};

struct AnnotatedInstruction {
  uint64_t address = 0;
  uint64_t end = 0;
  std::string text;
  spind::v1::CodeSpot sums;
  uint64_t jumps_to = 0;
  // If it does arithmetic, on how many bits at once. kScalar stands for one number.
  int bits = 0;
  bool is_integer = false;
};
inline constexpr int kScalar = 1;

struct AnnotatedLoop {
  uint64_t start = 0;
  uint64_t end = 0;
  double seconds = 0;
  bool spins = false;
  int bits = 0;  // of most of its arithmetic, as in AnnotatedInstruction
  std::string description;
};

struct Annotation {
  spind::v1::Frame function;
  spind::v1::Ledger time;
  spind::v1::Ledger own;
  std::vector<AnnotatedLine> lines;                // by file and number
  std::vector<AnnotatedInstruction> instructions;  // by address
  std::vector<AnnotatedLoop> loops;                // the hot ones, largest first
  double code_s = 0;                               // as in Code.seconds
  std::vector<std::string> notes;
};

struct Choice {
  const spind::v1::Frame* function;
  std::vector<std::string> others;  // that match too, and have less time
};

// The busiest function that a pattern names. An empty pattern asks for the busiest of all.
absl::StatusOr<Choice> ChooseFunction(const Profile& profile, const std::string& pattern);

// Reads source files, from where the profile says they were or else under `folders`.
Annotation AnnotateFunction(const Profile& profile, const spind::v1::Frame& function,
                            const std::vector<std::string>& folders = {});

// The parts of AnnotateFunction.
void AddLines(const Profile& profile, Annotation& annotation);
void AddSource(const Profile& profile, const std::vector<std::string>& folders,
               Annotation& annotation);
void AddInstructions(const Profile& profile, Annotation& annotation);
// The files named *_x86.cc supply this. It leaves the sums empty.
std::vector<AnnotatedInstruction> Disassemble(const spind::v1::Code& code);

}  // namespace spinctl
