// Unwind rules for hand-written assembly, which often has no CFI.
#include "daemon/reader/architecture.h"
#include "daemon/reader/instruction_x86.h"

namespace spind {
namespace {

constexpr size_t kMaxInstructions = 200'000;

struct Frame {
  // How far below the frame's base each register points, where that is known.
  std::array<std::optional<int32_t>, abi::kRegisters> depth;
  std::array<int16_t, abi::kSavedRegisters> saved{};
  std::array<bool, abi::kSavedRegisters> overwritten{};

  std::optional<int64_t> DepthOf(int general_register, int64_t plus = 0) const {
    if (general_register == kNoRegister || !depth[general_register]) return std::nullopt;
    return *depth[general_register] - plus;
  }

  void Set(int general_register, std::optional<int64_t> value) {
    if (general_register == kNoRegister) return;
    const bool sane = value && *value >= 0 && *value < INT32_MAX;
    depth[general_register] = sane ? std::optional<int32_t>(*value) : std::nullopt;
    for (size_t i = 0; i < kSaved.size(); ++i) overwritten[i] |= kSaved[i] == general_register;
  }

  void Store(int general_register, std::optional<int64_t> at_depth) {
    if (!at_depth || *at_depth <= 0 || *at_depth > INT16_MAX) return;
    for (size_t i = 0; i < kSaved.size(); ++i) {
      if (kSaved[i] != general_register || overwritten[i] || saved[i] != 0) continue;
      saved[i] = static_cast<int16_t>(-*at_depth);
    }
  }
};

std::optional<int64_t> DepthOfPlace(const Frame& frame, const ZydisDecodedOperand& operand) {
  if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY || operand.mem.index != ZYDIS_REGISTER_NONE) {
    return std::nullopt;
  }
  return frame.DepthOf(GeneralRegister(operand.mem.base), operand.mem.disp.value);
}

Frame After(const Instruction& instruction, const Frame& before) {
  Frame frame = before;
  for (const ZydisDecodedOperand& operand : instruction.operands()) {
    if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER && Writes(operand)) {
      frame.Set(GeneralRegister(operand.reg.value), std::nullopt);
    }
  }
  const int first = WholeRegister(instruction.all[0]);
  const ZydisDecodedOperand& source = instruction.all[1];
  switch (instruction.mnemonic()) {
    case ZYDIS_MNEMONIC_PUSH:
      frame.Set(abi::kRegisterSp, before.DepthOf(abi::kRegisterSp, -kWord));
      frame.Store(first, frame.DepthOf(abi::kRegisterSp));
      break;
    case ZYDIS_MNEMONIC_POP:
      frame.Set(abi::kRegisterSp, before.DepthOf(abi::kRegisterSp, kWord));
      break;
    case ZYDIS_MNEMONIC_LEAVE:
      frame.Set(abi::kRegisterSp, before.DepthOf(abi::kRegisterFp, kWord));
      break;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
      if (source.type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        const int64_t sign = instruction.mnemonic() == ZYDIS_MNEMONIC_ADD ? 1 : -1;
        frame.Set(first, before.DepthOf(first, sign * source.imm.value.s));
      }
      break;
    case ZYDIS_MNEMONIC_LEA:
      frame.Set(first, DepthOfPlace(before, source));
      break;
    case ZYDIS_MNEMONIC_MOV:
      frame.Set(first, before.DepthOf(WholeRegister(source)));
      frame.Store(WholeRegister(source), DepthOfPlace(before, instruction.all[0]));
      break;
    case ZYDIS_MNEMONIC_CALL:
      for (int r = 0; r < abi::kRegisters; ++r) {
        frame.depth[r] = SurvivesCalls(r) ? before.depth[r] : std::nullopt;
      }
      break;
    default:
      break;
  }
  return frame;
}

abi::Rule RuleFor(const Frame& frame) {
  std::vector<int> candidates = {abi::kRegisterSp, abi::kRegisterFp, abi::kRegisterBx};
  for (int r = abi::kRegisters - 1; r >= 0; --r) candidates.push_back(r);
  for (const int base : candidates) {
    if (!frame.depth[base]) continue;
    return {.kind = abi::kRuleOffset,
            .base_register = static_cast<uint8_t>(base),
            .offset = *frame.depth[base],
            .saved = {frame.saved[abi::kSavedFp], frame.saved[abi::kSavedBx]}};
  }
  return abi::kFramePointerRule;
}

}  // namespace

std::map<Address, abi::Rule> DeriveRules(const ElfFile& file, Address function, Address end) {
  std::map<Address, abi::Rule> rules;
  std::vector<Address> ends;
  Frame entry;
  entry.depth[abi::kRegisterSp] = kWord;
  std::vector<std::pair<Address, Frame>> pending = {{function, entry}};
  while (!pending.empty() && rules.size() < kMaxInstructions) {
    const auto [address, frame] = pending.back();
    pending.pop_back();
    if (address < function || address >= end || rules.contains(address)) continue;
    const auto instruction = Instruction::At(file, address);
    if (!instruction) continue;
    rules[address] = RuleFor(frame);
    ends.push_back(instruction->next());
    const Frame after = After(*instruction, frame);
    for (const Address successor : instruction->Successors())
      pending.emplace_back(successor, after);
  }
  for (const Address next : ends) rules.try_emplace(next, abi::kFramePointerRule);
  return rules;
}

}  // namespace spind
