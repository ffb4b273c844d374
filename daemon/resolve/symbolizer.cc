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
  } else if (module->error.empty() && (module->file || module->kind != Module::Kind::kFile)) {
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
      if (module->kind == Module::Kind::kAnonymous) {
        batch->Answered(false);  // code with no file cannot be classified
        NameJitCode(batch);
      } else {
        Classify(batch);
        Name(batch, nullptr);
      }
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

void Symbolizer::Name(const BatchRef& batch, std::shared_ptr<const Fd> perf_map) {
  internal::Request request;
  AddSites(*batch->module, batch->locations,
           perf_map ? *request.mutable_name_from_perf_map() : *request.mutable_name());
  slow_.Ask(
      batch->module, std::move(request),
      [batch](const internal::Reply& reply) {
        const bool whole = std::ssize(batch->locations) == reply.names_size();
        for (int i = 0; whole && i < reply.names_size(); ++i)
          batch->locations[i]->name = reply.names(i);
        batch->Answered(whole);
      },
      std::move(perf_map));
}

void Symbolizer::NameJitCode(const BatchRef& batch) {
  const Module& module = *batch->module;
  pools_.Of(module.owner.uid)
      .Run([pid = module.pid, uid = module.owner.uid,
            mapped = module.first_mapped] { return OpenPerfMap(pid, uid, mapped); },
           [this, batch](Fd map) {
             map.valid() ? Name(batch, std::make_shared<Fd>(std::move(map)))
                         : batch->Answered(false);
           });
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
