#include "daemon/reader/cfi.h"

#include <dwarf.h>

#include <array>
#include <cstring>

namespace spind {
namespace {

using Expression = std::span<const Dwarf_Op>;

struct Relative {
  uint64_t base;
  int64_t offset;
};

std::optional<Relative> AsRelative(const Dwarf_Op& op) {
  if (op.atom == DW_OP_bregx) return Relative{op.number, static_cast<int64_t>(op.number2)};
  if (op.atom < DW_OP_breg0 || op.atom > DW_OP_breg31) return std::nullopt;
  return Relative{static_cast<uint64_t>(op.atom - DW_OP_breg0), static_cast<int64_t>(op.number)};
}

bool ReadBase(Dwarf_Frame* frame, abi::Rule& rule) {
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (dwarf_frame_cfa(frame, &ops, &count) != 0 || count == 0) return false;
  const Expression expression(ops, count);
  const auto base = AsRelative(expression[0]);
  if (!base || base->base >= abi::kRegisters ||
      base->offset != static_cast<int32_t>(base->offset)) {
    return false;
  }
  rule.base_register = base->base;
  rule.offset = static_cast<int32_t>(base->offset);
  if (count == 1) {
    rule.kind = abi::kRuleOffset;
  } else if (count == 2 && expression[1].atom == DW_OP_deref) {
    rule.kind = abi::kRuleLoad;
  } else if (expression[1].atom == DW_OP_breg0 + int{abi::kRegisterReturn}) {
    rule.kind = abi::kRulePlt;  // no other base depends on the program counter
  } else {
    return false;
  }
  return true;
}

// Where a register is kept. Empty if it is unchanged or undefined.
class RegisterRule {
 public:
  RegisterRule(Dwarf_Frame* frame, int number) {
    if (dwarf_frame_register(frame, number, storage_.data(), &ops_, &count_) != 0) count_ = 0;
  }

  bool undefined() const { return count_ == 0 && ops_ != nullptr; }
  Expression expression() const { return {ops_, count_}; }

 private:
  std::array<Dwarf_Op, 3> storage_{};
  Dwarf_Op* ops_ = nullptr;
  size_t count_ = 0;
};

// Returns where a register is saved, in the form of Rule.saved. The offset counts from the frame's
// base, or in a realigned frame from one word above the frame pointer.
int16_t SavedAt(Dwarf_Frame* frame, int number, bool realigned) {
  const RegisterRule kept(frame, number);
  if (kept.expression().size() != 2) return 0;
  const Dwarf_Op& op = kept.expression()[1];
  int64_t offset = 0;
  if (const auto relative = AsRelative(op);
      realigned && relative && relative->base == abi::kRegisterFp) {
    offset = static_cast<int64_t>(static_cast<uint64_t>(relative->offset) - sizeof(uint64_t));
  } else if (!realigned && op.atom == DW_OP_plus_uconst) {
    offset = static_cast<int64_t>(op.number);
  }
  return offset == static_cast<int16_t>(offset) ? static_cast<int16_t>(offset) : int16_t{0};
}

abi::Rule ToRule(Dwarf_Frame* frame, bool is_signal) {
  if (is_signal) return {.kind = abi::kRuleSignal};
  const RegisterRule return_address(frame, abi::kRegisterReturn);
  if (return_address.undefined()) return {.kind = abi::kRuleRoot};
  abi::Rule rule{};
  if (!ReadBase(frame, rule)) return abi::kFramePointerRule;
  rule.saved[abi::kSavedFp] = SavedAt(frame, abi::kRegisterFp, rule.kind == abi::kRuleLoad);
  rule.saved[abi::kSavedBx] = SavedAt(frame, abi::kRegisterBx, rule.kind == abi::kRuleLoad);
  if (const Expression where = return_address.expression();
      where.size() == 1 && where[0].atom == DW_OP_regx && where[0].number < abi::kRegisters) {
    rule.kind = abi::kRuleReturnInRegister;
    rule.return_register = where[0].number;
  }
  return rule;
}

}  // namespace

void AppendRule(abi::Rule rule, uint64_t start, std::vector<abi::Rule>& rules) {
  if (!rules.empty()) {
    rule.start = rules.back().start;
    if (std::memcmp(&rule, &rules.back(), sizeof(rule)) == 0) return;
  }
  rule.start = start;
  rules.push_back(rule);
}

// libdw gives only the bounds of a row, so we search .eh_frame_hdr ourselves. We handle only the
// encoding that linkers write: a header, and then sorted pairs of a function and its FDE. Both
// addresses in a pair are relative to the header.
std::optional<CfiFunction> FindCfiFunction(const ElfFile& file, Address address) {
  constexpr uint32_t kUsualHeader = 1 | (DW_EH_PE_pcrel | DW_EH_PE_sdata4) << 8 |
                                    DW_EH_PE_udata4 << 16 |
                                    (DW_EH_PE_datarel | DW_EH_PE_sdata4) << 24;
  const auto number = [&](Address at) {
    const std::span<const uint8_t> bytes = file.BytesFrom(at);
    int32_t value = 0;
    if (bytes.size() >= sizeof(value)) std::memcpy(&value, bytes.data(), sizeof(value));
    return static_cast<uint64_t>(int64_t{value});
  };
  const Address index = file.frame_index();
  if (index == 0 || number(index) != kUsualHeader) return std::nullopt;
  const Address table = index + 12;
  uint64_t first = 0;
  for (uint64_t count = static_cast<uint32_t>(number(index + 8)); count > 1; count -= count / 2) {
    if (index + number(table + 8 * (first + count / 2)) <= address) first += count / 2;
  }
  const Address start = index + number(table + 8 * first);
  const Address fde = index + number(table + 8 * first + 4);
  // An FDE in another encoding would not repeat the start here.
  if (fde + 8 + number(fde + 8) != start) return std::nullopt;
  const Address end = start + number(fde + 12);
  return start <= address && address < end ? std::optional(CfiFunction{start, end}) : std::nullopt;
}

std::optional<CfiRow> FindCfiRow(ElfFile& file, Address address) {
  Dwarf_Frame* found = nullptr;
  if (file.cfi() == nullptr || dwarf_cfi_addrframe(file.cfi(), address, &found) != 0) {
    return std::nullopt;
  }
  const std::unique_ptr<Dwarf_Frame, void (*)(void*)> frame(found, free);
  Address end = 0;
  bool is_signal = false;
  if (dwarf_frame_info(frame.get(), nullptr, &end, &is_signal) < 0 || end <= address) {
    return std::nullopt;
  }
  return CfiRow{ToRule(frame.get(), is_signal), end};
}

}  // namespace spind
