#include <Zydis/Zydis.h>

#include "client/annotate/annotation.h"

namespace spinctl {
namespace {

bool StartsWithAny(std::string_view name, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts, [&](std::string_view one) { return name.starts_with(one); });
}

// A mnemonic ends in s or p, for scalar or packed, and then the type of its numbers.
void ReadArithmetic(const ZydisDecodedInstruction& info, const ZydisDecodedOperand& first,
                    AnnotatedInstruction& instruction) {
  std::string_view name = ZydisMnemonicGetString(info.mnemonic);
  if (name.starts_with('v')) name.remove_prefix(1);
  const bool on_vectors = first.type == ZYDIS_OPERAND_TYPE_REGISTER &&
                          ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, first.reg.value) >= 128;
  const int width =
      on_vectors ? ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, first.reg.value) : 0;
  if (info.meta.category == ZYDIS_CATEGORY_X87_ALU) {
    if (StartsWithAny(name, {"fadd", "fsub", "fmul", "fdiv", "fsqrt"})) instruction.bits = kScalar;
  } else if (on_vectors && StartsWithAny(name, {"padd", "psub", "pmul", "pmadd", "pdp"})) {
    instruction.bits = width;
    instruction.is_integer = true;
  } else if (on_vectors && StartsWithAny(name, {"add", "sub", "mul", "div", "sqrt", "rsqrt", "rcp",
                                                "min", "max", "fm", "fnm", "hadd", "dp"})) {
    instruction.bits = name[name.size() - 2] == 's' ? kScalar : width;
  }
}

}  // namespace

std::vector<AnnotatedInstruction> Disassemble(const spind::v1::Code& code) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisFormatter formatter;
  ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL);
  ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, 0);
  for (const auto padding : {ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
                             ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_FORMATTER_PROP_IMM_PADDING})
    ZydisFormatterSetProperty(&formatter, padding, ZYDIS_PADDING_DISABLED);

  std::vector<AnnotatedInstruction> instructions;
  const std::string& bytes = code.instructions();
  for (size_t at = 0; at < bytes.size();
       at += instructions.back().end - instructions.back().address) {
    const uint64_t address = code.address() + at;
    AnnotatedInstruction& instruction =
        instructions.emplace_back(AnnotatedInstruction{address, address + 1, "(bad)"});
    ZydisDecodedInstruction info;
    std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands{};
    std::array<char, 256> text{};
    if (ZydisDecoderDecodeFull(&decoder, &bytes[at], bytes.size() - at, &info, operands.data()) !=
        ZYAN_STATUS_SUCCESS)
      continue;
    ZydisFormatterFormatInstruction(&formatter, &info, operands.data(), info.operand_count_visible,
                                    text.data(), text.size(), address, nullptr);
    instruction.end = address + info.length;
    instruction.text = text.data();
    ReadArithmetic(info, operands[0], instruction);
    const bool jumps = info.meta.category == ZYDIS_CATEGORY_COND_BR ||
                       info.meta.category == ZYDIS_CATEGORY_UNCOND_BR;
    if (jumps && operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
      instruction.jumps_to = instruction.end + operands[0].imm.value.u;
  }
  return instructions;
}

}  // namespace spinctl
