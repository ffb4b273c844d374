#include "daemon/reader/architecture.h"
#include "daemon/reader/instruction_x86.h"

namespace spind {
namespace {

constexpr uint64_t kLargestTimedFunction = 1 << 20;

bool IsPlainReturn(const Instruction& one) {
  return one.mnemonic() == ZYDIS_MNEMONIC_RET &&
         one.info.meta.branch_type == ZYDIS_BRANCH_TYPE_NEAR;
}

// Where a jump through the GOT goes, or one to a PLT entry, if the file itself defines the
// function. Another file may override it, and the call then only stays untimed.
std::optional<Address> OwnDefinition(ElfFile& file, const Instruction& jump) {
  std::optional<Instruction> one =
      jump.Target() ? Instruction::At(file, jump.Target().value_or(0)) : jump;
  if (one && one->mnemonic() == ZYDIS_MNEMONIC_ENDBR64) one = Instruction::At(file, one->next());
  const auto slot = one && one->IsJump() ? one->Slot() : std::nullopt;
  const std::string_view name = slot ? file.ImportAt(*slot) : "";
  std::optional<Address> definition;
  if (name.empty()) return definition;
  file.ForEachSymbol(SHT_DYNSYM, STT_FUNC, [&](const Symbol& symbol) {
    if (symbol.name == name) definition = symbol.address;
  });
  return definition;
}

void NoteExit(ElfFile& file, const Instruction& one, CfiFunction function, Exits& exits) {
  if (IsPlainReturn(one)) exits.returns.insert(one.address);
  const auto target = one.Target();
  if (one.IsCall() || (target ? *target > function.start && *target < function.end : !one.Slot()))
    return;
  const auto definition = OwnDefinition(file, one);
  if (definition || target) exits.jumps[one.address] = definition.value_or(target.value_or(0));
}

// Whether the CFI agrees that the return address is on top of the stack here.
bool CfiExpectsReturn(ElfFile& file, Address address) {
  const auto row = FindCfiRow(file, address);
  return row && row->rule.kind == abi::kRuleOffset && row->rule.base_register == abi::kRegisterSp &&
         row->rule.offset == kWord;
}

// Whether the instruction uses a place in the function as data, as for a table among the code.
bool PointsInto(const Instruction& one, CfiFunction function) {
  return std::ranges::any_of(one.operands(), [&](const ZydisDecodedOperand& operand) {
    if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY) return false;
    const Address address =
        operand.mem.disp.value + (operand.mem.base == ZYDIS_REGISTER_RIP ? one.next() : 0);
    const bool is_fixed =
        operand.mem.base == ZYDIS_REGISTER_RIP || operand.mem.base == ZYDIS_REGISTER_NONE;
    return is_fixed && address > function.start && address < function.end;
  });
}

}  // namespace

// Following branches finds only real instructions, but not those behind a table of jumps. Decoding
// in order finds those too, but assembly may have data among its code. So we trust the second way
// only if it agrees with the first, fills the function exactly, has the CFI behind it, and
// finds no sign of data.
Exits FindExits(ElfFile& file, CfiFunction function, Address entry) {
  Exits exits;
  if (function.end - function.start > kLargestTimedFunction) return exits;
  std::set<Address> reached;
  bool has_table = false;
  for (std::vector<Address> pending = {entry}; !pending.empty();) {
    const Address address = pending.back();
    pending.pop_back();
    const bool is_new =
        address >= function.start && address < function.end && reached.insert(address).second;
    const auto one = is_new ? Instruction::At(file, address) : std::nullopt;
    if (!one) continue;
    NoteExit(file, *one, function, exits);
    has_table = has_table || (one->IsJump() && !one->Target() && !one->Slot());
    std::ranges::copy(one->Successors(), std::back_inserter(pending));
  }
  if (!has_table) return exits;
  Exits swept;
  Address end = function.start;
  for (auto one = Instruction::At(file, end); one && end < function.end;
       one = Instruction::At(file, end = one->next())) {
    if (PointsInto(*one, function)) return exits;
    const bool may_leave = one->IsReturn() || one->IsJump() || one->IsBranch();
    if (reached.erase(end) > 0 || (may_leave && CfiExpectsReturn(file, end)))
      NoteExit(file, *one, function, swept);
  }
  return reached.empty() && end == function.end ? swept : exits;
}

}  // namespace spind
