#include "daemon/reader/namer.h"

#include "daemon/base/text.h"
#include "daemon/reader/architecture.h"
#include "daemon/reader/cfi.h"
#include "daemon/reader/debug_files.h"
#include "lib/catalog/overheads.h"
#include "lib/catalog/probes.h"
#include "lib/catalog/runtimes.h"
#include "lib/names/demangle.h"

namespace spind {

namespace {

// Finds an unnamed function through the exported `symbol`. It is the only function whose address
// `symbol` takes. Failing that, it is the first of `symbol`'s chain of tail calls that has a pause.
std::optional<Address> GivenAwayBy(const ElfFile& file, const Symbol& symbol) {
  constexpr int kTailCalls = 2;
  CfiFunction function{symbol.address, symbol.address + symbol.size};
  const std::set<Address> taken = CodeAddressesTakenIn(file, function.start, function.end);
  if (taken.size() == 1) return *taken.begin();
  for (int i = 0; i < kTailCalls; ++i) {
    const std::set<Address> targets = JumpsOutOf(file, function.start, function.end);
    const auto next = targets.size() == 1 ? FindCfiFunction(file, *targets.begin()) : std::nullopt;
    if (!next) return std::nullopt;
    function = *next;
    if (HoldsPause(file, function.start, function.end)) return function.start;
  }
  return std::nullopt;
}

// The largest function that `caller` reaches within this many calls, through unnamed functions.
CfiFunction LargestCallee(const ElfFile& file, const SymbolTable& symbols, CfiFunction caller,
                          int calls) {
  constexpr size_t kMostCallees = 64;
  CfiFunction largest{};
  const std::set<Address> targets = CallsIn(file, caller.start, caller.end);
  for (const Address target : targets) {
    const auto callee = FindCfiFunction(file, target);
    if (!callee || callee->start != target || symbols.Holding(target) != nullptr ||
        targets.size() > kMostCallees)
      continue;
    for (const CfiFunction& one :
         {*callee, calls > 1 ? LargestCallee(file, symbols, *callee, calls - 1) : CfiFunction{}}) {
      if (one.end - one.start > largest.end - largest.start) largest = one;
    }
  }
  return largest;
}

// Of a long chain of inlined functions we keep both ends, where the user's own tend to be.
void WriteLines(std::vector<SourceLine> lines, internal::Name& name) {
  while (lines.size() > kMaxInlined + 1) lines.erase(lines.begin() + kMaxInlined / 2);
  for (const SourceLine& line : lines) {
    internal::Name& part = &line == lines.data() ? name : *name.add_inlined();
    if (&part != &name) part.set_function(BoundedText(line.inlined));
    part.set_file(BoundedText(line.file));
    part.set_line(line.line);
  }
}

}  // namespace

Namer::Namer(ElfFile& file, const std::string& path, const internal::ModuleInfo& info)
    : file_(file),
      debug_(OpenDebugFile(file, path)),
      mini_debug_(OpenMiniDebugInfo(file)),
      symbols_(Files()) {
  // We skip the interpreter's source lines. They are slow to read, and the Python lines matter
  // more.
  if (!info.has_python()) lines_.emplace(debug_ ? *debug_ : file);

  const Runtime& runtime = RuntimeOf(info.runtime());
  const std::vector<std::string_view> giveaways = WordsOf(runtime.giveaways);
  file.ForEachSymbol(SHT_DYNSYM, STT_FUNC, [&](const Symbol& symbol) {
    if (const std::string_view name = CollectorStartedBy(symbol.name); !name.empty()) {
      const CfiFunction start{symbol.address, symbol.address + symbol.size};
      inferred_[LargestCallee(file, symbols_, start, 2).start] = name;
    }
    // An MPI routine that only jumps to an unnamed function leaves no frame of its own.
    if (constexpr uint64_t kJumpBytes = 32;
        symbol.name.starts_with("PMPI_") && symbol.size <= kJumpBytes) {
      for (const Address target : JumpsOutOf(file, symbol.address, symbol.address + symbol.size))
        inferred_[target] = symbol.name;
    }
    const auto known = std::ranges::find(giveaways, symbol.name);
    if (known == giveaways.end()) return;
    if (const auto function = GivenAwayBy(file, symbol))
      inferred_[*function] = WordsOf(runtime.given_away)[known - giveaways.begin()];
  });
}

std::vector<const ElfFile*> Namer::Files() const {
  std::vector<const ElfFile*> files = {&file_, debug_.get(), mini_debug_.get()};
  std::erase(files, nullptr);
  return files;
}

internal::Name Namer::NameOf(FileOffset offset, CfiFunction& bounds) {
  internal::Name name;
  const auto address = file_.AddressOf(offset);
  if (!address) return name;
  name.set_address(*address);
  const auto function = FindCfiFunction(file_, *address);
  const Symbol* symbol = symbols_.Holding(*address);
  // A symbol with no size names only the function that, according to the CFI, starts at it.
  if (const Symbol* before = symbols_.Preceding(*address);
      before != nullptr && before->size == 0 && function && before->address == function->start) {
    symbol = before;
  }
  if (symbol != nullptr && symbol->size != 0) {
    bounds = {symbol->address, symbol->address + symbol->size};
  } else if (function) {
    bounds = *function;
  }
  if (symbol != nullptr) {
    name.set_function(BoundedText(Demangle(symbol->name)));
    if (const auto probed = FindProbedSymbol(symbol->name)) name.set_probe_id(probed->id);
  } else if (function) {
    name.set_into_function(*address - function->start);
    if (const auto inferred = inferred_.find(function->start); inferred != inferred_.end()) {
      name.set_function(std::string(inferred->second));
      name.set_inferred(true);
    }
  }
  const FunctionMeaning known = MeaningOfFunction(name.function());
  name.set_runtime(known.runtime);
  name.set_wait_frame(Raw(known.meaning));
  if (lines_) WriteLines(lines_->Find(*address), name);
  return name;
}

}  // namespace spind
