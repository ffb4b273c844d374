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
  if (location->kind == Location::Kind::kKernel) new_in_kernel_.push_back(location);
  if (!module) return;
  if (module->path == "[uprobes]") {
    location->facts.emplace();  // where the kernel runs an instruction that a probe displaced
  } else if (module->error.empty()) {
    new_[module].push_back(location);
  }
}

void Symbolizer::AskAll() {
  NameKernelCode();
  for (const auto& [module, all] : std::exchange(new_, {})) {
    for (size_t first = 0; first < all.size(); first += kSitesPerQuestion) {
      const Locations some(&all[first],
                           &all[first] + std::min(kSitesPerQuestion, all.size() - first));
      if (module->kind == Module::Kind::kAnonymous) {
        NameJitCode(module, some);
      } else {
        Classify(module, some);
        Name(module, some, nullptr);
      }
    }
  }
}

void Symbolizer::Close(uid_t user) {
  if (--open_questions_[user] == 0) open_questions_.erase(user);
}

void Symbolizer::Classify(const ModuleRef& module, const Locations& locations) {
  internal::Request request;
  AddSites(*module, locations, *request.mutable_classify());
  ++open_questions_[module->owner.uid];
  quick_.Ask(module, std::move(request), [this, module, locations](const internal::Reply& reply) {
    Close(module->owner.uid);
    if (std::ssize(locations) != reply.facts_size()) return;
    for (int i = 0; i < reply.facts_size(); ++i) locations[i]->facts = reply.facts(i);
  });
}

void Symbolizer::Name(const ModuleRef& module, const Locations& locations,
                      std::shared_ptr<const Fd> perf_map) {
  internal::Request request;
  AddSites(*module, locations,
           perf_map ? *request.mutable_name_from_perf_map() : *request.mutable_name());
  ++open_questions_[module->owner.uid];
  slow_.Ask(
      module, std::move(request),
      [this, module, locations](const internal::Reply& reply) {
        Close(module->owner.uid);
        if (std::ssize(locations) != reply.names_size()) return;
        for (int i = 0; i < reply.names_size(); ++i) locations[i]->name = reply.names(i);
      },
      std::move(perf_map));
}

void Symbolizer::NameJitCode(const ModuleRef& module, const Locations& locations) {
  ++open_questions_[module->owner.uid];
  pool_.Run([pid = module->pid, uid = module->owner.uid,
             mapped = module->first_mapped] { return OpenPerfMap(pid, uid, mapped); },
            [this, module, locations](Fd map) {
              if (map.valid()) Name(module, locations, std::make_shared<Fd>(std::move(map)));
              Close(module->owner.uid);
            });
}

void Symbolizer::NameKernelCode() {
  if (new_in_kernel_.empty() || reading_kernel_symbols_) return;
  if (!kernel_symbols_) {
    reading_kernel_symbols_ = true;
    return pool_.Run(KernelSymbols::Read, [this](KernelSymbols symbols) {
      kernel_symbols_ = std::move(symbols);
      reading_kernel_symbols_ = false;
      NameKernelCode();
    });
  }
  for (const LocationRef& location : std::exchange(new_in_kernel_, {})) {
    location->name.set_function(
        std::string(kernel_symbols_->NameAt(location->offset - (location->is_return ? 1 : 0))));
    location->name.set_wait_frame(Raw(WaitFrameOf(location->name.function())));
  }
}

bool Symbolizer::Busy(uid_t user) const {
  return reading_kernel_symbols_ ||
         (user == 0 ? !open_questions_.empty() : open_questions_.contains(user));
}

}  // namespace spind
