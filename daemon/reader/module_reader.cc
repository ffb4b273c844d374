#include "daemon/reader/module_reader.h"

#include "daemon/reader/architecture.h"
#include "daemon/reader/cfi.h"
#include "daemon/reader/function_finder.h"
#include "daemon/reader/inspect.h"
#include "lib/catalog/runtimes.h"

namespace spind {
namespace {

// The loader's entry code has no CFI, and is no longer than this.
constexpr uint64_t kEntryCodeBytes = 256;

}  // namespace

internal::Reply ModuleReader::Answer(const internal::Request& request) {
  internal::Reply reply;
  if (request.has_inspect()) *reply.mutable_info() = Inspect();
  if (request.has_rules_of_page()) {
    const std::vector<abi::Rule> rules = RulesOfPage(request.rules_of_page());
    reply.set_rules(rules.data(), rules.size() * sizeof(rules[0]));
  }
  for (const internal::Site& site : request.classify().sites()) *reply.add_facts() = Classify(site);
  for (const internal::Site& site : request.name().sites()) {
    if (!namer_) namer_ = std::make_unique<Namer>(*file_, path_, Inspect());
    CfiFunction function{};
    internal::Name& name = *reply.add_names() = namer_->NameOf(FileOffset{site.offset()}, function);
    pieces_.Add(*file_, function, site.is_return(), name, reply);
  }
  if (request.has_find()) FindFunctions(*file_, path_, request.find(), reply);
  FitInPacket(reply);
  return reply;
}

const internal::ModuleInfo& ModuleReader::Inspect() {
  if (!info_) info_ = InspectFile(*file_);
  return *info_;
}

const SymbolTable& ModuleReader::symbols() {
  if (!symbols_) symbols_.emplace(std::vector<const ElfFile*>{file_.get()});
  return *symbols_;
}

abi::Rule ModuleReader::RuleWithoutCfi(Address address) {
  if (file_->entry() != 0 && address - file_->entry() < kEntryCodeBytes) {
    return {.kind = abi::kRuleRoot};
  }
  const Symbol* function = symbols().Preceding(address);
  if (function == nullptr || (function->size != 0 && symbols().Holding(address) == nullptr)) {
    return abi::kFramePointerRule;
  }
  if (derived_for_ != function->address) {
    derived_for_ = function->address;
    derived_ = DeriveRules(*file_, derived_for_,
                           function->size != 0 ? derived_for_ + function->size : UINT64_MAX);
  }
  const auto after = derived_.upper_bound(address);
  return after == derived_.begin() ? abi::kFramePointerRule : std::prev(after)->second;
}

std::vector<abi::Rule> ModuleReader::RulesOfPage(uint32_t page) {
  std::vector<abi::Rule> rules;
  bool after_cfi = true;  // at the start of a page, we assume that CFI came just before
  const uint64_t first = static_cast<uint64_t>(page) << abi::kRulePageShift;
  for (uint64_t at = 0, step = 1; at < abi::kRulePageBytes; at += std::exchange(step, 1)) {
    abi::Rule rule = abi::kFramePointerRule;
    if (const auto address = file_->AddressOf(FileOffset{first + at})) {
      const auto row = FindCfiRow(*file_, *address);
      if (row) {
        rule = row->rule;
        step = std::min<uint64_t>(row->end - *address, abi::kRulePageBytes);
      } else if (const auto gap = after_cfi ? ShortGapAt(*address) : std::nullopt) {
        rule = gap->rule;
        step = gap->end - *address;
      } else {
        rule = RuleWithoutCfi(*address);
      }
      after_cfi = row.has_value();
    }
    AppendRule(rule, at, rules);
  }
  return rules;
}

// A gap of a few bytes between two stretches of CFI keeps the rule before it. Most such gaps are
// padding, but glibc's clone also ends its CFI just before the system call.
std::optional<CfiRow> ModuleReader::ShortGapAt(Address address) {
  constexpr uint64_t kLongestGap = 24;
  std::optional<CfiRow> before;
  for (uint64_t back = 1; back <= kLongestGap && !before; ++back)
    before = FindCfiRow(*file_, address - back);
  for (Address end = address + 1; before && end - before->end <= kLongestGap; ++end) {
    if (FindCfiRow(*file_, end)) return CfiRow{before->rule, end};
  }
  return std::nullopt;
}

internal::CodeFacts ModuleReader::Classify(const internal::Site& site) {
  internal::CodeFacts facts;
  const auto address = file_->AddressOf(FileOffset{site.offset()});
  if (!address) {
    facts.set_stray(site.is_return());
    return facts;
  }
  if (site.is_return() && !FollowsCall(*file_, *address + 1)) {
    const auto row = FindCfiRow(*file_, *address);
    facts.set_stray(!row || row->rule.kind != abi::kRuleSignal);
  } else {
    facts = FactsAt(*file_, *address, site.is_return());
  }
  if (RuntimeOf(Inspect().runtime()).waiting == Waiting::kTasks) {
    const auto function = FindCfiFunction(*file_, *address);
    facts.set_pauses(function && HoldsPause(*file_, function->start, function->end));
  }
  return facts;
}

}  // namespace spind
