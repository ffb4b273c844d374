#include "daemon/reader/instruction_x86.h"

#include <algorithm>

#include "daemon/reader/architecture.h"

namespace spind {
namespace {

std::optional<Address> AbsoluteAddress(const Instruction& instruction, size_t operand = 0) {
  ZyanU64 address = 0;
  if (ZydisCalcAbsoluteAddress(&instruction.info, &instruction.all[operand], instruction.address,
                               &address) != ZYAN_STATUS_SUCCESS) {
    return std::nullopt;
  }
  return address;
}

template <typename Visit>
void ForEachInstruction(const ElfFile& file, Address start, Address end, Visit visit) {
  constexpr uint64_t kLargestFunction = 1 << 20;
  for (auto one = Instruction::At(file, start);
       one && one->address < end && one->address - start < kLargestFunction;
       one = Instruction::At(file, one->next())) {
    visit(*one);
  }
}

}  // namespace

const uint16_t kElfMachine = EM_X86_64;

bool FillsGotSlot(uint32_t relocation_type) {
  return relocation_type == R_X86_64_JUMP_SLOT || relocation_type == R_X86_64_GLOB_DAT;
}

std::optional<Instruction> Instruction::At(const ElfFile& file, Address address) {
  static const ZydisDecoder kDecoder = [] {
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return decoder;
  }();
  const std::span<const uint8_t> code = file.CodeFrom(address);
  Instruction instruction{.address = address};
  if (code.empty() || ZydisDecoderDecodeFull(&kDecoder, code.data(), code.size(), &instruction.info,
                                             instruction.all.data()) != ZYAN_STATUS_SUCCESS) {
    return std::nullopt;
  }
  return instruction;
}

std::optional<Address> Instruction::Target() const {
  const bool direct = all[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE && all[0].imm.is_relative != 0;
  return direct ? AbsoluteAddress(*this) : std::nullopt;
}

std::optional<Address> Instruction::Slot() const {
  const bool through_got = (IsCall() || IsJump()) && all[0].type == ZYDIS_OPERAND_TYPE_MEMORY &&
                           all[0].mem.base == ZYDIS_REGISTER_RIP;
  return through_got ? AbsoluteAddress(*this) : std::nullopt;
}

std::vector<Address> Instruction::Successors() const {
  std::vector<Address> successors;
  const bool ends = IsReturn() || mnemonic() == ZYDIS_MNEMONIC_HLT ||
                    mnemonic() == ZYDIS_MNEMONIC_UD2 || mnemonic() == ZYDIS_MNEMONIC_INT3;
  if (!ends && !IsJump()) successors.push_back(next());
  if (const auto target = Target(); target && !IsCall()) successors.push_back(*target);
  return successors;
}

int GeneralRegister(ZydisRegister part) {
  constexpr std::array kInDwarfOrder = {
      ZYDIS_REGISTER_RAX, ZYDIS_REGISTER_RDX, ZYDIS_REGISTER_RCX, ZYDIS_REGISTER_RBX,
      ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDI, ZYDIS_REGISTER_RBP, ZYDIS_REGISTER_RSP,
      ZYDIS_REGISTER_R8,  ZYDIS_REGISTER_R9,  ZYDIS_REGISTER_R10, ZYDIS_REGISTER_R11,
      ZYDIS_REGISTER_R12, ZYDIS_REGISTER_R13, ZYDIS_REGISTER_R14, ZYDIS_REGISTER_R15};
  const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
  const auto* found = std::find(kInDwarfOrder.begin(), kInDwarfOrder.end(), whole);
  return found == kInDwarfOrder.end() ? kNoRegister
                                      : static_cast<int>(found - kInDwarfOrder.begin());
}

bool SurvivesCalls(int general_register) {
  return general_register == abi::kRegisterBx || general_register == abi::kRegisterFp ||
         general_register == abi::kRegisterSp ||
         general_register >= GeneralRegister(ZYDIS_REGISTER_R12);
}

bool FollowsCall(const ElfFile& file, Address return_address) {
  for (const int length : {5, 2, 3, 6, 7, 4, 8}) {
    const auto before = Instruction::At(file, return_address - length);
    if (before && before->IsCall() && before->next() == return_address) return true;
  }
  return false;
}

std::set<Address> JumpsOutOf(const ElfFile& file, Address start, Address end) {
  std::set<Address> targets;
  ForEachInstruction(file, start, end, [&](const Instruction& instruction) {
    const auto target = instruction.Target();
    if (target && !instruction.IsCall() && (*target < start || *target >= end))
      targets.insert(*target);
  });
  return targets;
}

std::set<Address> CallsIn(const ElfFile& file, Address start, Address end) {
  std::set<Address> targets;
  ForEachInstruction(file, start, end, [&](const Instruction& instruction) {
    if (const auto target = instruction.Target(); target && instruction.IsCall())
      targets.insert(*target);
  });
  return targets;
}

std::set<Address> CodeAddressesTakenIn(const ElfFile& file, Address start, Address end) {
  std::set<Address> taken;
  ForEachInstruction(file, start, end, [&](const Instruction& instruction) {
    if (instruction.mnemonic() != ZYDIS_MNEMONIC_LEA ||
        instruction.all[1].mem.base != ZYDIS_REGISTER_RIP)
      return;
    const auto address = AbsoluteAddress(instruction, 1);
    if (address && file.OffsetOf(*address)) taken.insert(*address);
  });
  return taken;
}

std::vector<Address> DataReferredToIn(const ElfFile& file, Address start, Address end) {
  std::vector<Address> data;
  ForEachInstruction(file, start, end, [&](const Instruction& instruction) {
    const ZydisDecodedOperand& source = instruction.all[1];
    if (source.type != ZYDIS_OPERAND_TYPE_MEMORY || source.mem.base != ZYDIS_REGISTER_RIP) return;
    if (const auto address = AbsoluteAddress(instruction, 1)) data.push_back(*address);
  });
  return data;
}

bool HoldsPause(const ElfFile& file, Address start, Address end) {
  bool pauses = false;
  ForEachInstruction(file, start, end, [&](const Instruction& instruction) {
    pauses = pauses || instruction.mnemonic() == ZYDIS_MNEMONIC_PAUSE ||
             instruction.mnemonic() == ZYDIS_MNEMONIC_TPAUSE;
  });
  return pauses;
}

int CountMultiplications(const ElfFile& file, Address start, Address end) {
  int count = 0;
  ForEachInstruction(file, start, end, [&](const Instruction& instruction) {
    const std::string_view name = ZydisMnemonicGetString(instruction.mnemonic());
    const bool multiplies =
        name.starts_with("mul") || name.starts_with("vmul") || name.starts_with("vfmadd");
    if (multiplies && name.ends_with('d')) ++count;
  });
  return count;
}

std::vector<Address> CutBetweenInstructions(const ElfFile& file, CfiFunction function,
                                            uint64_t bytes) {
  std::vector<Address> cuts = {function.start};
  Address end = function.start;
  ForEachInstruction(file, function.start, function.end, [&](const Instruction& instruction) {
    if (instruction.next() - cuts.back() > bytes) cuts.push_back(instruction.address);
    end = instruction.next();
  });
  cuts.push_back(end);
  return cuts;
}

bool IsSingleStepped(const ElfFile& file, Address address) {
  const auto first = Instruction::At(file, address);
  if (!first) return true;
  const bool pushes_register =
      first->mnemonic() == ZYDIS_MNEMONIC_PUSH && first->all[0].type == ZYDIS_OPERAND_TYPE_REGISTER;
  return !pushes_register && !first->Target();
}

}  // namespace spind
