#include "daemon/resolve/walker.h"

#include <algorithm>
#include <cstring>

#include "bpf/unwind.h"

namespace spind {
namespace {

// For one user. Past the first limit a walk waits without its copy of the stack. It then finds only
// the innermost frame, which is enough to tell spin from work.
constexpr size_t kMaxWholeBytes = 24 << 20;
constexpr size_t kMaxWaitingBytes = 32 << 20;
constexpr auto kMaxWait = std::chrono::seconds(30);

struct ShippedMemory {
  bool Read(uint64_t address, __u64* to) const {
    const uint64_t at = address - sample.memory_address;
    if (at >= sample.memory.size() || sample.memory.size() - at < sizeof(*to)) return false;
    std::memcpy(to, sample.memory.data() + at, sizeof(*to));
    return true;
  }

  const UnfinishedStack& sample;
};

// A bad file can make a reader return bad rules, so we check them before the kernel searches them.
std::vector<abi::Rule> CheckedRules(const std::string& bytes) {
  std::vector<abi::Rule> rules(bytes.size() / sizeof(abi::Rule));
  if (!rules.empty()) std::memcpy(rules.data(), bytes.data(), rules.size() * sizeof(abi::Rule));
  const auto out_of_order = [](const abi::Rule& a, const abi::Rule& b) {
    return a.start >= b.start;
  };
  if (rules.empty() || rules.front().start != 0 || rules.back().start >= abi::kRulePageBytes ||
      std::adjacent_find(rules.begin(), rules.end(), out_of_order) != rules.end()) {
    return {abi::kFramePointerRule};
  }
  return rules;
}

}  // namespace

bool Walker::Finish(UnfinishedStack unfinished, PendingContextRef result) {
  ++result->walks;
  const AddressSpaceRef space = spaces_.Find(unfinished.stack.process);
  Walk walk{std::move(unfinished), space, space ? space->layout : nullptr, std::move(result),
            Clock::now()};
  if (!space || Advance(walk)) {
    Complete(walk);
    return true;
  }
  size_t& bytes = waiting_bytes_[walk.user = space->owner.uid];
  const bool whole = bytes <= kMaxWholeBytes;
  if (!whole) decltype(walk.unfinished.memory)().swap(walk.unfinished.memory);
  if (bytes > kMaxWaitingBytes) {
    Complete(walk);
  } else {
    bytes += walk.unfinished.memory.size() + sizeof(walk);
    waiting_.push_back(std::move(walk));
  }
  return whole;
}

const Mapping* Walker::FindMapping(Walk& walk, uint64_t pc) {
  if (const Mapping* mapping = walk.layout->Find(pc)) return mapping;
  // A return address may be garbage, but the leaf is real. An unknown leaf means a missed mapping.
  if (walk.unfinished.stack.native.empty()) spaces_.ReadMaps(walk.space);
  return walk.space->layout->Find(pc);
}

const abi::Rule* Walker::FindRule(const ModuleRef& module, FileOffset offset) {
  if (const abi::Rule* rule = tables_.FindRule(module->id, offset)) return rule;
  const auto page = static_cast<uint32_t>(Raw(offset) >> abi::kRulePageShift);
  if (!module->readable()) {
    tables_.AddPage(module->id, page, {&abi::kFramePointerRule, 1});
    return &abi::kFramePointerRule;
  }
  if (module->jit && module->jit->opening) return nullptr;
  if (asked_pages_.emplace(module->id, page).second) {
    internal::Request request;
    request.set_rules_of_page(page);
    readers_.Ask(module, std::move(request),
                 [this, id = module->id, page](const internal::Reply& reply) {
                   asked_pages_.erase({id, page});
                   tables_.AddPage(id, page, CheckedRules(reply.rules()));
                   Resume();
                 });
  }
  return nullptr;
}

bool Walker::Advance(Walk& walk) {
  abi::Walk& state = walk.unfinished.walk;
  RawStack& stack = walk.unfinished.stack;
  while (stack.native.size() < abi::kMaxNativeFrames) {
    const uint32_t is_return = state.interrupted ^ 1;
    const uint64_t pc = state.pc - is_return;
    const Mapping* mapping = FindMapping(walk, pc);
    if (mapping == nullptr) return !walk.space->reading_maps;
    const ModuleRef module = mapping->backing->module();
    if (!module) return false;
    const FileOffset offset = mapping->OffsetOf(pc);
    const abi::Rule* rule = FindRule(module, offset);
    if (rule == nullptr) return false;

    walk.visited.push_back(pc);
    stack.native.push_back({Raw(module->id), static_cast<uint32_t>(Raw(offset)), is_return,
                            state.registers[abi::kRegisterSp]});
    const abi::WalkStatus status = abi::StepOut(&state, rule, ShippedMemory{walk.unfinished});
    stack.reached_root = status == abi::kWalkRoot;
    if (status != abi::kWalkOn) break;
  }
  return true;
}

void Walker::Complete(Walk& walk) {
  const abi::Sample& sample = walk.unfinished.sample;
  const bool in_call = walk.unfinished.walk.in_call != 0;
  --walk.result->walks;
  walk.result->Offer({store_.Intern(walk.unfinished.stack), ThreadKey{sample.key.waker},
                      ToCallKey(in_call ? sample.own_call : sample.key.call), in_call},
                     sample.provisional != 0);
  if (!walk.visited.empty()) spaces_.Teach(*walk.space, walk.unfinished.exec_id, walk.visited);
}

void Walker::Resume() {
  waiting_.remove_if([this](Walk& walk) {
    if (!Advance(walk) && Clock::now() - walk.started < kMaxWait) return false;
    Complete(walk);
    waiting_bytes_[walk.user] -= walk.unfinished.memory.size() + sizeof(walk);
    return true;
  });
}

}  // namespace spind
