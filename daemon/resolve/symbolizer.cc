#include "daemon/resolve/symbolizer.h"

#include "daemon/resolve/proc_files.h"
#include "lib/catalog/runtimes.h"

namespace spind {
namespace {

// So that the longest names still fit in a packet.
constexpr size_t kSitesPerQuestion = 64;

void AddSites(const Module& module, const std::vector<LocationRef>& locations,
              internal::Sites& sites) {
  for (const LocationRef& location : locations) {
    internal::Site& site = *sites.add_sites();
    site.set_offset(location->offset + module.anonymous_start);
    site.set_is_return(location->is_return);
  }
}

}  // namespace

void Symbolizer::Add(const ModuleRef& module, const LocationRef& location) {
  if (location->kind == Location::Kind::kKernel) {
    new_in_kernel_.push_back(location);
  } else if (!module) {
    location->lookup = Location::Lookup::kResolved;
  } else if (module->path == "[uprobes]") {
    location->facts.emplace();  // where the kernel runs an instruction that a probe displaced
    location->lookup = Location::Lookup::kResolved;
  } else if (module->error.empty() &&
             (module->file || module->jit || module->kind == Module::Kind::kVdso)) {
    new_[module].push_back(location);
  } else {
    location->lookup = Location::Lookup::kFailed;
  }
}

void Symbolizer::AskAll() {
  NameKernelCode();
  for (const auto& [module, all] : std::exchange(new_, {})) {
    for (size_t first = 0; first < all.size(); first += kSitesPerQuestion) {
      const size_t count = std::min(kSitesPerQuestion, all.size() - first);
      const auto batch = std::make_shared<Batch>(Batch{module, {&all[first], &all[first] + count}});
      Classify(batch);
      module->jit ? NameJitCode(batch) : Name(batch);
    }
  }
}

void Symbolizer::Batch::Answered(bool well) {
  failed = failed || !well;
  if (--open_questions > 0) return;
  for (const LocationRef& location : locations)
    location->lookup = failed ? Location::Lookup::kFailed : Location::Lookup::kResolved;
}

void Symbolizer::Classify(const BatchRef& batch) {
  internal::Request request;
  AddSites(*batch->module, batch->locations, *request.mutable_classify());
  quick_.Ask(batch->module, std::move(request), [batch](const internal::Reply& reply) {
    const bool whole = std::ssize(batch->locations) == reply.facts_size();
    for (int i = 0; whole && i < reply.facts_size(); ++i)
      batch->locations[i]->facts = reply.facts(i);
    batch->Answered(whole);
  });
}

void Symbolizer::Name(const BatchRef& batch) {
  internal::Request request;
  AddSites(*batch->module, batch->locations, *request.mutable_name());
  slow_.Ask(batch->module, std::move(request), [this, batch](const internal::Reply& reply) {
    batch->Answered(TakeNames(*batch, reply));
  });
}

bool Symbolizer::TakeNames(const Batch& batch, const internal::Reply& reply) {
  if (std::ssize(batch.locations) != reply.names_size()) return false;
  for (int i = 0; i < reply.names_size(); ++i) {
    Location& location = *batch.locations[i];
    internal::Name& name = location.name = reply.names(i);
    while (name.inlined_size() > kMaxInlined) name.mutable_inlined()->RemoveLast();
    for (const internal::Name& inlined : name.inlined())
      location.extra_bytes += inlined.SpaceUsedLong();
    if (name.piece() == 0 || std::cmp_greater(name.piece(), reply.pieces_size())) continue;
    const internal::Piece& piece = reply.pieces(static_cast<int>(name.piece()) - 1);
    std::weak_ptr<const internal::Piece>& known = pieces_[{batch.module->id, piece.address()}];
    if (known.expired()) location.extra_bytes += piece.SpaceUsedLong();
    known = location.code =
        known.expired() ? std::make_shared<internal::Piece>(piece) : known.lock();
  }
  return true;
}

void Symbolizer::Sweep() {
  absl::erase_if(pieces_, [](const auto& entry) { return entry.second.expired(); });
}

// The reader that gave the rules has kept the code, so it goes first. It finds the names that a JIT
// has registered in memory, and a file may have the rest.
void Symbolizer::NameJitCode(const BatchRef& batch) {
  internal::Request request;
  AddSites(*batch->module, batch->locations, *request.mutable_name());
  const auto dump = batch->module->jit->dump.lock();
  quick_.Ask(batch->module, std::move(request),
             [this, batch, file = dump ? dump->file : nullptr](const internal::Reply& reply) {
               TakeNames(*batch, reply);
               if (std::ranges::none_of(batch->locations, [](const LocationRef& one) {
                     return one->name.function().empty();
                   }))
                 return batch->Answered(true);
               file ? NameFromJitFile(batch, file) : NameFromPerfMap(batch);
             });
}

void Symbolizer::NameFromPerfMap(const BatchRef& batch) {
  const Module& module = *batch->module;
  pools_.Of(module.owner.uid)
      .Run([pid = module.jit->pid, uid = module.owner.uid,
            mapped = module.first_mapped] { return OpenPerfMap(pid, uid, mapped); },
           [this, batch](Fd map) {
             map.valid() ? NameFromJitFile(batch, std::make_shared<Fd>(std::move(map)))
                         : batch->Answered(true);
           });
}

void Symbolizer::NameFromJitFile(const BatchRef& batch, std::shared_ptr<const Fd> file) {
  internal::Request request;
  AddSites(*batch->module, batch->locations, *request.mutable_name_from_jit_file());
  slow_.Ask(
      batch->module, std::move(request),
      [batch](const internal::Reply& reply) {
        for (int i = 0; i < std::min<int64_t>(reply.names_size(), std::ssize(batch->locations));
             ++i) {
          internal::Name& name = batch->locations[i]->name;
          if (name.function().empty()) name.set_function(reply.names(i).function());
        }
        batch->Answered(true);
      },
      std::move(file));
}

void Symbolizer::NameKernelCode() {
  if (new_in_kernel_.empty() || reading_kernel_symbols_) return;
  if (!kernel_symbols_) {
    reading_kernel_symbols_ = true;
    return pools_.Of(0).Run(KernelSymbols::Read, [this](KernelSymbols symbols) {
      kernel_symbols_ = std::move(symbols);
      reading_kernel_symbols_ = false;
      NameKernelCode();
    });
  }
  for (const LocationRef& location : std::exchange(new_in_kernel_, {})) {
    location->name.set_function(
        std::string(kernel_symbols_->NameAt(location->offset - (location->is_return ? 1 : 0))));
    location->name.set_wait_frame(Raw(MeaningOfFunction(location->name.function()).meaning));
    location->lookup = Location::Lookup::kResolved;
  }
}

}  // namespace spind
