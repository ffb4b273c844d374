#include "daemon/reader/jit_reader.h"

#include <cstring>

#include "daemon/reader/architecture.h"
#include "daemon/reader/jit_files.h"

namespace spind {
namespace {

constexpr uint64_t kPage = abi::kRulePageBytes;
// How far we look for the ends of a function.
constexpr uint64_t kFunctionReach = 12 * kPage;
// Decoding that starts inside an instruction falls into step within this many bytes.
constexpr uint64_t kRunUp = 128;
constexpr size_t kMaxPages = 256;
constexpr size_t kMaxFunctions = 100'000;
constexpr uint64_t kMaxObjectBytes = 16 << 20;
constexpr uint64_t kMaxBytesOfQuestion = 256 << 20;

// As GDB's manual declares them, under "JIT Compilation Interface".
struct Descriptor {
  uint32_t version, action;
  Address relevant, first;
};
struct CodeEntry {
  Address next, previous, object;
  uint64_t bytes;
};

template <typename T>
T ReadAs(const JitReader::Memory& memory, Address address) {
  T value{};
  if (const std::string bytes = memory(address, sizeof(T)); bytes.size() == sizeof(T))
    std::memcpy(&value, bytes.data(), sizeof(T));
  return value;
}

}  // namespace

internal::Reply JitReader::Answer(const internal::Request& request, const Memory& memory) {
  region_ = &request.jit();
  memory_ = &memory;
  objects_read_ = false;
  if (pages_.size() > kMaxPages) pages_.clear();
  if (functions_.size() > kMaxFunctions || objects_.size() > kMaxFunctions)
    functions_.clear(), objects_.clear(), pieces_ = {};
  internal::Reply reply;
  if (request.has_rules_of_page()) {
    const std::vector<abi::Rule> rules =
        RulesOfPage(region_->start() + request.rules_of_page() * kPage);
    reply.set_rules(
        std::string(reinterpret_cast<const char*>(rules.data()), rules.size() * sizeof(abi::Rule)));
  }
  for (const internal::Site& site : request.classify().sites()) {
    const auto code = CodeAround(site.offset(), kPage);
    if (!code) return {};
    *reply.add_facts() = FactsAt(*code, site.offset(), site.is_return());
  }
  for (const internal::Site& site : request.name().sites()) {
    if (!AddName(site.offset(), site.is_return(), reply)) return {};
  }
  FitInPacket(reply);
  return reply;
}

std::unique_ptr<ElfFile> JitReader::CodeAround(Address address, uint64_t reach) {
  if (address < region_->start() || address >= region_->end()) return nullptr;
  const Address page = address - (address - region_->start()) % kPage;
  const Address start = page - std::min(reach, page - region_->start());
  const uint64_t bytes = page - start + std::min(kPage + reach, region_->end() - page);
  std::string code = (*memory_)(start, bytes);
  const bool fresh = code.size() > address - start;
  if (!fresh && !pages_.contains(page)) return nullptr;
  code.resize(bytes);
  for (uint64_t at = 0; at < bytes; at += kPage) {
    const bool is_near = start + at + kPage - page <= 2 * kPage;
    if (fresh && is_near) pages_[start + at] = code.substr(at, kPage);
    if (const auto kept = pages_.find(start + at); !fresh && kept != pages_.end())
      kept->second.copy(&code[at], bytes - at);
  }
  return ElfFile::FromCode(start, std::move(code));
}

std::vector<abi::Rule> JitReader::RulesOfPage(Address page) {
  const auto code = CodeAround(page, kFunctionReach);
  if (!code) return {};
  // Names are asked for later, when the process may have gone.
  ReadRegisteredObjects();
  const std::map<Address, abi::Rule> derived =
      DeriveRulesFromExits(*code, page - std::min(kRunUp, page - region_->start()), page + kPage);
  std::vector<abi::Rule> rules;
  auto next = derived.upper_bound(page);
  AppendRule(next == derived.begin() ? abi::kFramePointerRule : std::prev(next)->second, 0, rules);
  for (; next != derived.end() && next->first < page + kPage; ++next)
    AppendRule(next->second, next->first - page, rules);
  return rules;
}

bool JitReader::AddName(Address address, bool is_return, internal::Reply& reply) {
  const auto code = CodeAround(address, kFunctionReach);
  if (!code) return false;
  const Functions::value_type* function = FunctionAt(address);
  if (function == nullptr || function->second.symbol.empty()) ReadRegisteredObjects();
  if (FunctionAt(address) == nullptr) {
    const Address start = address - Raw(code->OffsetOf(address).value_or(FileOffset{}));
    for (const CfiFunction& one : SplitIntoFunctions(*code, start, start + code->image().size())) {
      // One at an edge of what we read may go on beyond it.
      const bool near =
          one.end + kFunctionReach / 2 > address && one.start < address + kFunctionReach / 2;
      if (near && FunctionAt(one.start) == nullptr) Keep(one, "");
    }
  }
  internal::Name& name = *reply.add_names();
  name.set_address(address);
  if ((function = FunctionAt(address)) == nullptr) return true;
  name.set_function(NameOfJitSymbol(function->second.symbol));
  name.set_into_function(address - function->first);
  pieces_.Add(*code, {function->first, function->second.end}, is_return, name, reply);
  return true;
}

const JitReader::Functions::value_type* JitReader::FunctionAt(Address address) {
  const auto after = functions_.upper_bound(address);
  if (after == functions_.begin() || std::prev(after)->second.end <= address) return nullptr;
  return &*std::prev(after);
}

// A function with a name replaces whatever was there.
void JitReader::Keep(CfiFunction bounds, std::string_view symbol) {
  constexpr size_t kLongestSymbol = 1024;
  if (bounds.start >= bounds.end || functions_.size() > kMaxFunctions) return;
  if (!symbol.empty())
    functions_.erase(functions_.lower_bound(bounds.start), functions_.lower_bound(bounds.end));
  functions_[bounds.start] = {bounds.end, std::string(symbol.substr(0, kLongestSymbol))};
}

// New objects are at the head of a list, so we stop at the first that we know.
void JitReader::ReadRegisteredObjects() {
  if (std::exchange(objects_read_, true)) return;
  uint64_t spent = 0;
  for (const Address descriptor : region_->descriptors()) {
    Address at = ReadAs<Descriptor>(*memory_, descriptor).first;
    while (at != 0 && spent < kMaxBytesOfQuestion) {
      const auto entry = ReadAs<CodeEntry>(*memory_, at);
      if (!objects_.emplace(at, entry.object, entry.bytes).second) break;
      at = entry.next;
      const uint64_t bytes = entry.bytes <= kMaxObjectBytes ? entry.bytes : 0;
      spent += kPage + bytes;
      const auto object = ElfFile::FromBytes((*memory_)(entry.object, bytes));
      if (!object.ok()) continue;
      (*object)->ForEachSymbol(SHT_SYMTAB, STT_FUNC, [&](const Symbol& symbol) {
        Keep({symbol.address, symbol.address + symbol.size}, symbol.name);
      });
    }
  }
}

}  // namespace spind
