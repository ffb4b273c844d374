// Unwind rules and functions for JIT code, which has neither CFI nor symbols.
#include <deque>

#include "daemon/reader/architecture.h"
#include "daemon/reader/instruction_x86.h"

namespace spind {
namespace {

constexpr size_t kMaxFollowed = 30'000;
constexpr int64_t kLargestFrame = 1 << 24;
// The stack pointer is a multiple of this at every call.
constexpr int kCallAlignment = 16;

// Decodes from `start` to `end` in order. Bytes that are zero or no instruction are skipped.
template <typename Visit>
void Sweep(const ElfFile& file, Address start, Address end, Visit visit) {
  bool flows_on = false;
  for (Address at = start; at < end && !file.CodeFrom(at).empty();) {
    const auto one =
        !flows_on && file.CodeFrom(at)[0] == 0 ? std::nullopt : Instruction::At(file, at);
    if (one) visit(*one);
    at = one ? one->next() : at + 1;
    flows_on = one && (one->mnemonic() == ZYDIS_MNEMONIC_NOP
                           ? flows_on
                           : std::ranges::count(one->Successors(), at) > 0);
  }
}

bool Rebase(abi::Rule& rule, int base, int64_t plus) {
  const int64_t offset = rule.offset + plus;
  if (base == kNoRegister || std::abs(offset) > kLargestFrame) return false;
  rule.base_register = base;
  rule.offset = static_cast<int32_t>(offset);
  return base != abi::kRegisterSp || offset >= kWord;
}

bool UndoPop(abi::Rule& rule, int popped) {
  if (rule.base_register != abi::kRegisterSp) return rule.base_register != popped;
  if (!Rebase(rule, abi::kRegisterSp, kWord)) return false;
  for (size_t i = 0; i < kSaved.size(); ++i) {
    if (kSaved[i] == popped && rule.saved[i] == 0 && rule.offset <= INT16_MAX)
      rule.saved[i] = static_cast<int16_t>(-rule.offset);
  }
  return true;
}

bool UndoPush(abi::Rule& rule, int pushed) {
  const bool on_sp = rule.base_register == abi::kRegisterSp;
  for (size_t i = 0; i < kSaved.size(); ++i) {
    if (kSaved[i] == pushed && (!on_sp || rule.saved[i] == -rule.offset)) rule.saved[i] = 0;
  }
  return !on_sp || Rebase(rule, abi::kRegisterSp, -kWord);
}

// Turns the rule after an instruction into the rule before it. Returns false if there is none.
bool Undo(const Instruction& one, abi::Rule& rule) {
  const int base = rule.base_register;
  const int first = WholeRegister(one.all[0]);
  const ZydisDecodedOperand& source = one.all[1];
  switch (one.mnemonic()) {
    case ZYDIS_MNEMONIC_POP:
      return UndoPop(rule, first);
    case ZYDIS_MNEMONIC_PUSH:
      return UndoPush(rule, first);
    case ZYDIS_MNEMONIC_LEAVE:
      return base == abi::kRegisterSp && UndoPop(rule, abi::kRegisterFp) &&
             Rebase(rule, abi::kRegisterFp, 0);
    case ZYDIS_MNEMONIC_CALL:
      // This rejects the path from a call that never returns into the function after it.
      return base == abi::kRegisterSp ? rule.offset % kCallAlignment == 0 : SurvivesCalls(base);
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
      if (first != base || source.type != ZYDIS_OPERAND_TYPE_IMMEDIATE) break;
      return Rebase(
          rule, base,
          one.mnemonic() == ZYDIS_MNEMONIC_ADD ? source.imm.value.s : -source.imm.value.s);
    case ZYDIS_MNEMONIC_LEA:
      if (first != base || source.mem.index != ZYDIS_REGISTER_NONE) break;
      return Rebase(rule, GeneralRegister(source.mem.base), source.mem.disp.value);
    case ZYDIS_MNEMONIC_MOV:
      if (first != base) break;
      return Rebase(rule, WholeRegister(source), 0);
    default:
      break;
  }
  return std::ranges::none_of(one.operands(), [&](const ZydisDecodedOperand& operand) {
    return operand.type == ZYDIS_OPERAND_TYPE_REGISTER && Writes(operand) &&
           GeneralRegister(operand.reg.value) == base;
  });
}

}  // namespace

std::map<Address, abi::Rule> DeriveRulesFromExits(const ElfFile& file, Address start, Address end) {
  std::map<Address, abi::Rule> rules;
  std::deque<Address> ahead;
  Sweep(file, start, end, [&](const Instruction& one) {
    ahead.push_back(one.address);
    rules[one.address] = rules[one.next()] = abi::kFramePointerRule;
  });
  absl::flat_hash_map<Address, std::vector<Address>> predecessors;
  for (const Address address : ahead) predecessors[address];
  absl::flat_hash_map<Address, abi::Rule> known;
  std::deque<Address> behind;
  for (; !ahead.empty() && predecessors.size() < kMaxFollowed; ahead.pop_front()) {
    const auto one = Instruction::At(file, ahead.front());
    if (!one) continue;
    if (one->IsReturn()) {
      known[one->address] = {.base_register = abi::kRegisterSp, .offset = kWord};
      behind.push_back(one->address);
    }
    for (const Address successor : one->Successors()) {
      if (!predecessors.contains(successor)) ahead.push_back(successor);
      predecessors[successor].push_back(one->address);
    }
  }
  for (; !behind.empty(); behind.pop_front()) {
    const abi::Rule after = known.at(behind.front());
    if (const auto swept = rules.find(behind.front()); swept != rules.end()) swept->second = after;
    for (const Address before : predecessors[behind.front()]) {
      abi::Rule rule = after;
      const auto one = known.contains(before) ? std::nullopt : Instruction::At(file, before);
      if (one && Undo(*one, rule)) known[before] = rule, behind.push_back(before);
    }
  }
  return rules;
}

std::vector<CfiFunction> SplitIntoFunctions(const ElfFile& file, Address start, Address end) {
  constexpr uint64_t kLongestBranch = 32 << 10;
  std::vector<CfiFunction> functions;
  Address reach = 0;  // the furthest that control can get in the last function
  Sweep(file, start, end, [&](const Instruction& one) {
    if (one.address > reach) {
      if (one.mnemonic() == ZYDIS_MNEMONIC_NOP || one.mnemonic() == ZYDIS_MNEMONIC_INT3) return;
      functions.push_back({one.address});
    }
    if (functions.empty()) return;
    functions.back().end = one.next();
    for (const Address successor : one.Successors()) {
      if (successor < one.address + kLongestBranch) reach = std::max(reach, successor);
    }
  });
  return functions;
}

}  // namespace spind
