#include "daemon/reader/effect_x86.h"

#include <sys/syscall.h>

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "arch_registers.h"

namespace spind {
namespace {

constexpr Place kFlags = abi::kRegisters;
constexpr Place kFirstSlot = 1LL << 32;
constexpr int kMaxWrapperDepth = 3;
constexpr size_t kMaxWrapperInstructions = 64;

constexpr std::array<std::pair<std::string_view, Role>, 17> kImports = {{
    {"sched_yield", Role::kYield},
    {"pthread_yield", Role::kYield},
    {"thrd_yield", Role::kYield},
    {"clock_gettime", Role::kClock},
    {"gettimeofday", Role::kClock},
    {"time", Role::kClock},
    {"clock", Role::kClock},
    {"timespec_get", Role::kClock},
    {"omp_get_wtime", Role::kClock},
    {"MPI_Wtime", Role::kClock},
    {"_gfortran_system_clock_4", Role::kClock},
    {"_gfortran_system_clock_8", Role::kClock},
    {"_ZNSt6chrono3_V212steady_clock3nowEv", Role::kClock},
    {"_ZNSt6chrono3_V212system_clock3nowEv", Role::kClock},
    {"_ZNSt3__16chrono12steady_clock3nowEv", Role::kClock},
    {"syscall", Role::kSyscall},
    {"__stack_chk_fail", Role::kPlain},
}};

Effect EffectAtDepth(ElfFile& file, const Instruction& instruction, int depth);

Role RoleOfImport(std::string_view name) {
  for (const auto& [import, role] : kImports) {
    if (import == name) return role;
  }
  return Role::kWork;
}

// A call of a short function that has no loop and only waits has the same role as that wait. A PLT
// entry is the shortest such function.
Role RoleOfFunction(ElfFile& file, Address entry, int depth) {
  if (depth > kMaxWrapperDepth) return Role::kWork;
  std::vector<Effect> body;
  absl::flat_hash_set<Address> seen;
  for (std::vector<Address> pending = {entry}; !pending.empty();) {
    const Address address = pending.back();
    pending.pop_back();
    if (!seen.insert(address).second) continue;
    const auto instruction = Instruction::At(file, address);
    if (!instruction || seen.size() > kMaxWrapperInstructions) return Role::kWork;
    if (const auto slot = instruction->Slot(); slot && instruction->IsJump() && seen.size() <= 2) {
      return RoleOfImport(file.ImportAt(*slot));
    }
    body.push_back(EffectAtDepth(file, *instruction, depth));
    if (body.back().role == Role::kWork) return Role::kWork;
    // Only a call that never returns, such as a failed stack check, has a plain role.
    if (instruction->IsCall() && body.back().role == Role::kPlain) continue;
    for (const Address successor : instruction->Successors()) {
      if (successor <= address && seen.contains(successor)) return Role::kWork;
      pending.push_back(successor);
    }
  }
  ResolveSyscalls(body);
  for (const Role role : {Role::kWork, Role::kYield, Role::kPause, Role::kClock}) {
    if (std::any_of(body.begin(), body.end(), [&](const Effect& e) { return e.role == role; })) {
      return role;
    }
  }
  return Role::kWork;
}

Effect EffectOfCall(ElfFile& file, const Instruction& call, int depth) {
  Effect effect{.role = Role::kWork, .number = GeneralRegister(ZYDIS_REGISTER_RDI)};
  if (const auto slot = call.Slot()) effect.role = RoleOfImport(file.ImportAt(*slot));
  if (const auto target = call.Target()) effect.role = RoleOfFunction(file, *target, depth + 1);
  effect.writes.push_back(kFlags);
  for (int r = 0; r < abi::kRegisters; ++r) {
    if (!SurvivesCalls(r)) effect.writes.push_back(r);
  }
  return effect;
}

Role RoleOfMnemonic(const Instruction& instruction) {
  switch (instruction.mnemonic()) {
    case ZYDIS_MNEMONIC_PAUSE:
    case ZYDIS_MNEMONIC_TPAUSE:
    case ZYDIS_MNEMONIC_UMWAIT:
    case ZYDIS_MNEMONIC_MWAITX:
      return Role::kPause;
    case ZYDIS_MNEMONIC_NOP:
      return instruction.info.length == 1 ? Role::kNop : Role::kPlain;
    case ZYDIS_MNEMONIC_RDTSC:
    case ZYDIS_MNEMONIC_RDTSCP:
      return Role::kClock;
    case ZYDIS_MNEMONIC_SYSCALL:
      return Role::kSyscall;
    case ZYDIS_MNEMONIC_XCHG:
    case ZYDIS_MNEMONIC_CMPXCHG:
    case ZYDIS_MNEMONIC_BTS:
      return instruction.all[0].type == ZYDIS_OPERAND_TYPE_MEMORY ? Role::kSwap : Role::kPlain;
    default:
      return Role::kPlain;
  }
}

void AddRegister(Effect& effect, const ZydisDecodedOperand& operand) {
  const ZydisRegisterClass kind = ZydisRegisterGetClass(operand.reg.value);
  if (kind == ZYDIS_REGCLASS_IP) return;
  const Place place = kind == ZYDIS_REGCLASS_FLAGS ? kFlags : GeneralRegister(operand.reg.value);
  if (place == kNoRegister) {
    effect.role = Role::kWork;
    return;
  }
  // A conditional move may keep the old value.
  const bool may_keep = place != kFlags && (operand.actions & ZYDIS_OPERAND_ACTION_CONDWRITE) != 0;
  if (Reads(operand) || may_keep) effect.reads.push_back(place);
  if (Writes(operand)) effect.writes.push_back(place);
}

void AddMemory(Effect& effect, const ZydisDecodedOperand& operand) {
  const auto& memory = operand.mem;
  const int base = GeneralRegister(memory.base);
  for (const int part : {base, GeneralRegister(memory.index)}) {
    if (part != kNoRegister) effect.reads.push_back(part);
  }
  if (memory.type == ZYDIS_MEMOP_TYPE_AGEN) return;
  const bool in_frame =
      memory.index == ZYDIS_REGISTER_NONE &&
      (base == abi::kRegisterSp || (base == abi::kRegisterFp && memory.disp.value < 0));
  if (in_frame) {
    const Place slot = 2 * kFirstSlot * (base + 1) + memory.disp.value;
    if (Reads(operand)) effect.reads.push_back(slot);
    if (Writes(operand)) effect.writes.push_back(slot);
    return;
  }
  effect.loads |= Reads(operand);
  const bool sets_errno = memory.segment == ZYDIS_REGISTER_FS && !Reads(operand);
  if (Writes(operand) && effect.role != Role::kSwap && !sets_errno) effect.role = Role::kWork;
}

bool ClearsRegister(const Instruction& instruction) {
  const auto& all = instruction.all;
  return (instruction.mnemonic() == ZYDIS_MNEMONIC_XOR ||
          instruction.mnemonic() == ZYDIS_MNEMONIC_SUB) &&
         all[0].type == ZYDIS_OPERAND_TYPE_REGISTER && all[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
         all[0].reg.value == all[1].reg.value;
}

// Compilers write a fence as a locked `or` or `add` of 0, on the stack. It changes nothing.
bool IsFence(const Instruction& instruction) {
  const auto& all = instruction.all;
  return (instruction.mnemonic() == ZYDIS_MNEMONIC_OR ||
          instruction.mnemonic() == ZYDIS_MNEMONIC_ADD) &&
         (instruction.info.attributes & ZYDIS_ATTRIB_HAS_LOCK) != 0 &&
         all[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE && all[1].imm.value.u == 0 &&
         GeneralRegister(all[0].mem.base) == abi::kRegisterSp;
}

Effect EffectAtDepth(ElfFile& file, const Instruction& instruction, int depth) {
  if (IsFence(instruction)) return {};
  if (instruction.IsCall() || instruction.Slot()) return EffectOfCall(file, instruction, depth);
  if (instruction.IsJump() && !instruction.Target()) return {.role = Role::kWork};
  Effect effect{.role = RoleOfMnemonic(instruction), .branches = instruction.IsBranch()};
  if (effect.role == Role::kSyscall) {
    effect.number = GeneralRegister(ZYDIS_REGISTER_RAX);
    effect.writes = {effect.number};
  }
  if (effect.role == Role::kSyscall || instruction.mnemonic() == ZYDIS_MNEMONIC_NOP) return effect;
  for (const ZydisDecodedOperand& operand : instruction.operands()) {
    if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER) AddRegister(effect, operand);
    if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) AddMemory(effect, operand);
  }
  if (ClearsRegister(instruction)) effect.reads.clear();
  if (instruction.mnemonic() == ZYDIS_MNEMONIC_MOV &&
      instruction.all[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
    effect.constant = instruction.all[1].imm.value.s;
  }
  return effect;
}

}  // namespace

bool IsStackSlot(Place place) { return place >= kFirstSlot; }

Effect EffectOf(ElfFile& file, const Instruction& instruction) {
  return EffectAtDepth(file, instruction, 0);
}

void ResolveSyscalls(std::vector<Effect>& path) {
  for (size_t i = 0; i < path.size(); ++i) {
    if (path[i].role != Role::kSyscall) continue;
    path[i].role = Role::kWork;
    for (size_t back = 1; back < path.size(); ++back) {
      const Effect& earlier = path[(i + path.size() - back) % path.size()];
      if (std::count(earlier.writes.begin(), earlier.writes.end(), path[i].number) == 0) continue;
      if (earlier.constant == SYS_sched_yield) path[i].role = Role::kYield;
      break;
    }
  }
}

}  // namespace spind
