#include "daemon/reader/source_lines.h"

#include <dwarf.h>

#include <filesystem>

#include "lib/names/demangle.h"

namespace spind {
namespace {

constexpr int kMaxScopeDepth = 64;

std::optional<Dwarf_Word> NumberOf(Dwarf_Die* die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr(die, name, &attribute), &value) != 0) return std::nullopt;
  return value;
}

const char* TextOf(Dwarf_Die* die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

// The call that is inlined directly in `parent`, and holds the address.
std::optional<Dwarf_Die> InlinedIn(Dwarf_Die parent, Address address, int depth = 0) {
  Dwarf_Die die;
  if (depth > kMaxScopeDepth || dwarf_child(&parent, &die) != 0) return std::nullopt;
  do {
    const int tag = dwarf_tag(&die);
    if (tag == DW_TAG_inlined_subroutine && dwarf_haspc(&die, address) == 1) return die;
    if (tag != DW_TAG_lexical_block) continue;
    if (const auto inner = InlinedIn(die, address, depth + 1)) return inner;
  } while (dwarf_siblingof(&die, &die) == 0);
  return std::nullopt;
}

void SetLine(SourceLine& where, Dwarf_Die* unit, const char* file, int64_t line) {
  if (file == nullptr || line <= 0) return;
  const char* folder = TextOf(unit, DW_AT_comp_dir);
  const bool rooted = folder != nullptr && folder[0] == '/';
  where.file = (std::filesystem::path(rooted ? folder : "") / file).lexically_normal();
  where.line = static_cast<uint32_t>(line);
}

}  // namespace

// Not every compiler writes .debug_aranges, so the units are asked for their own ranges.
SourceLines::SourceLines(const ElfFile& file)
    : dwarf_(dwarf_begin_elf(file.elf(), DWARF_C_READ, nullptr)) {
  Dwarf_CU* unit = nullptr;
  Dwarf_Die die;
  while (dwarf_ &&
         dwarf_get_units(dwarf_.get(), unit, &unit, nullptr, nullptr, &die, nullptr) == 0) {
    AddRanges(die, units_);
  }
}

void SourceLines::AddRanges(Dwarf_Die die, Scopes& scopes) {
  Address base = 0;
  Address start = 0;
  Address end = 0;
  for (ptrdiff_t at = 0; (at = dwarf_ranges(&die, at, &base, &start, &end)) > 0;) {
    // The linker leaves discarded code at address 0.
    if (start != 0 && start < end) scopes[start] = {end, die};
  }
}

void SourceLines::AddInlined(Dwarf_Die parent, int depth, Scopes& scopes) {
  Dwarf_Die die;
  if (depth > kMaxScopeDepth || dwarf_child(&parent, &die) != 0) return;
  do {
    const int tag = dwarf_tag(&die);
    if (tag == DW_TAG_inlined_subroutine) {
      AddRanges(die, scopes);
    } else if (tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block || tag == DW_TAG_namespace ||
               tag == DW_TAG_module) {
      AddInlined(die, depth + 1, scopes);
    }
  } while (dwarf_siblingof(&die, &die) == 0);
}

Dwarf_Die* SourceLines::Holding(Scopes& scopes, Address address) {
  const auto after = scopes.upper_bound(address);
  if (after == scopes.begin() || std::prev(after)->second.end <= address) return nullptr;
  return &std::prev(after)->second.die;
}

std::vector<SourceLine> SourceLines::Find(Address address) {
  Dwarf_Die* unit = Holding(units_, address);
  if (unit == nullptr) return {};
  const auto [inlined, is_new] = inlined_.try_emplace(dwarf_dieoffset(unit));
  if (is_new) AddInlined(*unit, 0, inlined->second);

  std::vector<SourceLine> lines(1);
  std::optional<Dwarf_Die> call;
  if (const Dwarf_Die* outermost = Holding(inlined->second, address)) call = *outermost;
  for (; call && lines.size() < kMaxScopeDepth; call = InlinedIn(*call, address)) {
    Dwarf_Files* files = nullptr;
    const auto index = NumberOf(&*call, DW_AT_call_file);
    if (index && dwarf_getsrcfiles(unit, &files, nullptr) == 0)
      SetLine(lines.back(), unit, dwarf_filesrc(files, *index, nullptr, nullptr),
              static_cast<int64_t>(NumberOf(&*call, DW_AT_call_line).value_or(0)));
    const char* name = TextOf(&*call, DW_AT_linkage_name);
    if (name == nullptr) name = TextOf(&*call, DW_AT_name);
    lines.push_back({Demangle(name != nullptr ? name : "?")});
  }
  if (Dwarf_Line* row = dwarf_getsrc_die(unit, address); row != nullptr && !call) {
    int line = 0;
    dwarf_lineno(row, &line);
    SetLine(lines.back(), unit, dwarf_linesrc(row, nullptr, nullptr), line);
  }
  return lines;
}

}  // namespace spind
