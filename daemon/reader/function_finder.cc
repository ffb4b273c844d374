#include "daemon/reader/function_finder.h"

#include "daemon/base/packet.h"
#include "daemon/base/text.h"
#include "daemon/reader/architecture.h"
#include "daemon/reader/debug_files.h"
#include "lib/names/demangle.h"
#include "lib/names/pattern.h"

namespace spind {
namespace {

// A function's name, and the bounds of each of the compiler's copies of it, by their starts.
using Copies = std::map<Address, Address>;
using Functions = std::map<std::string, Copies>;

class Finder {
 public:
  Finder(ElfFile& file, const std::string& path)
      : file_(file), debug_(OpenDebugFile(file, path)), mini_debug_(OpenMiniDebugInfo(file)) {}

  internal::Matches Find(const Pattern& pattern, size_t most, bool in_haste) {
    const size_t most_candidates = in_haste ? 100 : 5000;
    constexpr int kExamples = 3;
    Functions functions;
    std::set<Address> taken;      // an alias is no second function
    std::set<std::string> split;  // callers may have inlined the start, and call only the rest
    std::vector<std::string> near;
    ForEachFunction([&](const Symbol& symbol) {
      // The compiler moves parts out of a function. They are not places at which a call begins.
      if (functions.size() > most || symbol.name.find(".cold") != std::string_view::npos) return;
      const bool is_near =
          functions.empty() && near.size() < most_candidates && pattern.MayBeNear(symbol.name);
      if (!is_near && !pattern.MayMatch(symbol.name)) return;
      std::string name = BoundedText(Demangle(symbol.name));
      if (!pattern.Matches(name)) {
        if (is_near) near.push_back(std::move(name));
      } else if (symbol.name.find(".part.") != std::string_view::npos) {
        split.insert(name);
      } else if (file_.OffsetOf(symbol.address) && taken.insert(symbol.address).second) {
        functions[name][symbol.address] = symbol.address + symbol.size;
      }
    });
    internal::Matches matches;
    matches.set_too_many(functions.size() > most);
    for (const auto& [name, copies] : functions) {
      if (!matches.too_many())
        *matches.add_functions() = Describe(name, copies, split.contains(name));
      if (matches.names_size() < kExamples) matches.add_names(ValidUtf8(WithoutArguments(name)));
    }
    for (const std::string& name : pattern.Nearest(functions.empty() ? near : decltype(near)()))
      matches.add_names(ValidUtf8(name));
    return matches;
  }

 private:
  void ForEachFunction(const std::function<void(const Symbol&)>& visit) const {
    for (const ElfFile* file : {&file_, debug_.get(), mini_debug_.get()}) {
      for (const uint32_t table : {SHT_DYNSYM, SHT_SYMTAB}) {
        if (file != nullptr) file->ForEachSymbol(table, STT_FUNC, visit);
      }
    }
  }

  // A function that ends by jumping to another returns when that one does.
  internal::TimedFunction Describe(const std::string& name, const Copies& copies, bool is_split) {
    constexpr size_t kMostJumps = 16;
    constexpr int kMostProbes = 64;
    internal::TimedFunction timed;
    timed.set_name(name);
    std::vector<Address> entries;
    for (const auto& [start, end] : copies) entries.push_back(start);
    std::set<std::pair<Address, bool>> probed;  // an entry may be an exit or a jump too
    const auto add = [&](Address address, auto& list) {
      const auto offset = file_.OffsetOf(address);
      if (offset && Raw(*offset) <= UINT32_MAX && list.size() < kMostProbes &&
          probed.emplace(address, &list == &timed.entries()).second)
        list.Add(Raw(*offset));
    };
    for (const Address entry : entries) add(entry, *timed.mutable_entries());
    timed.set_incomplete(is_split || std::cmp_less(timed.entries_size(), copies.size()));
    for (size_t i = 0; i < std::min(entries.size(), copies.size() + kMostJumps); ++i) {
      const Address entry = entries[i];
      const bool own = i < copies.size();
      const auto bounds = own && copies.at(entry) > entry
                              ? std::optional(CfiFunction{entry, copies.at(entry)})
                              : FindCfiFunction(file_, entry);
      if (!bounds) continue;
      const Exits exits = FindExits(file_, *bounds, entry);
      for (const Address exit : exits.returns)
        add(exit, own ? *timed.mutable_exits() : *timed.mutable_shared_exits());
      for (const auto& [jump, target] : exits.jumps) {
        if (copies.contains(target))
          add(jump, own ? *timed.mutable_jumps_back() : *timed.mutable_shared_jumps_back());
        if (std::ranges::count(entries, target) == 0) entries.push_back(target);
      }
    }
    return timed;
  }

  ElfFile& file_;
  std::unique_ptr<ElfFile> debug_;
  std::unique_ptr<ElfFile> mini_debug_;
};

}  // namespace

void FindFunctions(ElfFile& file, const std::string& path, const internal::Patterns& patterns,
                   internal::Reply& reply) {
  Finder finder(file, path);
  for (const std::string& text : patterns.patterns()) {
    internal::Matches& matches = *reply.add_matches() =
        finder.Find(Pattern(text), patterns.most(), patterns.in_haste());
    if (reply.ByteSizeLong() < kMaxPacketBytes / 2) continue;
    matches.clear_functions();
    matches.set_too_many(true);
  }
}

}  // namespace spind
