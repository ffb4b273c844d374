#pragma once

#include <Zydis/Zydis.h>

#include <array>

#include "arch_registers.h"
#include "daemon/reader/elf_file.h"

namespace spind {

struct Instruction {
  static std::optional<Instruction> At(const ElfFile& file, Address address);

  ZydisMnemonic mnemonic() const { return info.mnemonic; }
  Address next() const { return address + info.length; }
  std::span<const ZydisDecodedOperand> operands() const { return {all.data(), info.operand_count}; }

  bool IsCall() const { return info.meta.category == ZYDIS_CATEGORY_CALL; }
  bool IsReturn() const { return info.meta.category == ZYDIS_CATEGORY_RET; }
  bool IsBranch() const { return info.meta.category == ZYDIS_CATEGORY_COND_BR; }
  bool IsJump() const { return info.meta.category == ZYDIS_CATEGORY_UNCOND_BR; }

  // Where a direct call, jump or branch goes.
  std::optional<Address> Target() const;
  // Where a call or jump through the GOT finds its target.
  std::optional<Address> Slot() const;
  // What can run next in the same function, as far as the code itself says.
  std::vector<Address> Successors() const;

  Address address;
  ZydisDecodedInstruction info;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> all;
};

inline constexpr int kNoRegister = -1;

// The DWARF number of the general register that `part` belongs to.
int GeneralRegister(ZydisRegister part);

// The same for an operand that is all 64 bits of one, or else kNoRegister.
inline int WholeRegister(const ZydisDecodedOperand& operand) {
  const bool whole = operand.type == ZYDIS_OPERAND_TYPE_REGISTER && operand.size == 64;
  return whole ? GeneralRegister(operand.reg.value) : kNoRegister;
}

inline constexpr int32_t kWord = 8;
// The registers of Rule.saved.
inline constexpr std::array<int, abi::kSavedRegisters> kSaved = {abi::kRegisterFp,
                                                                 abi::kRegisterBx};

bool SurvivesCalls(int general_register);

inline bool Reads(const ZydisDecodedOperand& operand) {
  return (operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0;
}

inline bool Writes(const ZydisDecodedOperand& operand) {
  return (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
}

}  // namespace spind
