#include "daemon/resolve/modules.h"

#include "daemon/base/text.h"

namespace spind {
namespace {

// Long enough for the next short process to reuse what we know of the module.
constexpr auto kKeepUnmapped = std::chrono::seconds(10);
// We hold an unmapped file for one tick of the clock that dates files. A new file that reuses its
// inode number then has another version.
constexpr auto kHoldUnmapped = std::chrono::milliseconds(10);
// A file that has been mapped again, like a compiler during a build, will probably be mapped once
// more. We hold it longer, so that the readers do not have to parse it each time.
constexpr auto kHoldRecurring = std::chrono::milliseconds(200);
constexpr size_t kMaxOpenFilesOfUser = 8192;
constexpr size_t kMaxBacklog = 8192;

Nanos HoldOf(const Module& module) {
  return module.released_before ? kHoldRecurring : kHoldUnmapped;
}

}  // namespace

Modules::Modules(Loop& loop, UserPools& pools, Readers& readers, Readers& name_readers,
                 std::function<void()> ask_last_questions)
    : loop_(loop),
      pools_(pools),
      readers_(readers),
      name_readers_(name_readers),
      ask_last_questions_(std::move(ask_last_questions)) {}

Modules::~Modules() {
  for (const auto& [id, module] : by_id_) module->on_unmapped = nullptr;
}

ModuleRef Modules::Add(Module::Kind kind, std::string_view path, Owner owner) {
  auto module = std::make_shared<Module>();
  module->id = ModuleId{++last_id_};
  module->kind = kind;
  module->path = BoundedText(WithoutDeletedMark(path));
  module->owner = std::move(owner);
  module->first_mapped = module->last_mapped = Clock::now();
  by_id_[module->id] = module;
  return module;
}

void Modules::Open(const MappedCode& code, Instant time, const Owner& last_known_owner,
                   Opened done) {
  if (code.path == "[vdso]") {
    ModuleRef& vdso = vdsos_[last_known_owner.uid];
    if (!vdso) vdso = Add(Module::Kind::kVdso, code.path, last_known_owner);
    return done(vdso);
  }
  if (code.inode == 0) {
    const bool kernels = code.path.starts_with("[uprobes") || code.path == "[vsyscall]";
    const ModuleRef module =
        Add(Module::Kind::kAnonymous, kernels ? code.path : "[anonymous]", last_known_owner);
    module->anonymous_start = code.start;
    module->anonymous_end = kernels ? code.start : code.end;
    module->first_mapped = time;
    return done(module);
  }
  auto finish = [this, path = code.path, last_known_owner,
                 done = std::move(done)](absl::StatusOr<MappedFile> file) mutable {
    if (file.ok()) {
      const uid_t user = file->process_owner.value_or(last_known_owner).uid;
      const auto known = files_.find({user, file->version});
      const bool held = known != files_.end() && known->second->file;
      if (files_of_user_[user] >= kMaxOpenFilesOfUser && !held) {
        file = absl::ResourceExhaustedError("its owner has too many files mapped");
      }
    }
    if (!file.ok()) {
      const ModuleRef module = Add(Module::Kind::kFile, path, last_known_owner);
      module->error = MessageOf(file.status());
      module->may_recover = absl::IsResourceExhausted(file.status());
      return done(module);
    }
    Owner owner = file->process_owner.value_or(last_known_owner);
    // The process has gone, and we last knew it as root's. A launcher may have switched to a user
    // just before exec, so we read the file as the file's owner.
    if (!file->process_owner && owner.uid == 0 && file->file_owner != 0) {
      owner = {.uid = file->file_owner, .gid = static_cast<gid_t>(-2)};
    }
    OnOpened(path, *std::move(file), std::move(owner), std::move(done));
  };
  BlockingPool& pool = pools_.Of(last_known_owner.uid);
  if (pool.backlog() > kMaxBacklog) {
    return finish(
        absl::ResourceExhaustedError("files were being mapped faster than they could be opened"));
  }
  pool.Run([code, time] { return OpenMappedFile(code, time); }, std::move(finish));
}

void Modules::OnOpened(const std::string& path, MappedFile file, Owner owner, Opened done) {
  ModuleRef& slot = files_[{owner.uid, file.version}];
  // A module that failed, say on a slow file system, gets another chance with a later process.
  if (slot && !slot->error.empty() && Clock::now() - slot->first_mapped > kKeepUnmapped)
    slot = nullptr;
  // Where files are dated in whole seconds, another file can have the version of one that we have
  // released. Probes at the wrong offsets would damage the job, so we inspect such a file again.
  const bool coarse = std::get<int64_t>(file.version) % std::nano::den == 0;
  if (slot && !slot->file && coarse && (slot->searched || !slot->info.entry_points().empty()))
    slot = nullptr;
  if (slot && !slot->file) Hold(*slot, std::move(file.file));
  if (slot && slot->inspected) return done(ModuleRef(slot));
  if (slot) return awaiting_inspection_[slot->id].push_back(std::move(done));

  const ModuleRef module = slot = Add(Module::Kind::kFile, path, std::move(owner));
  module->device = std::get<0>(file.version);
  Hold(*module, std::move(file.file));
  awaiting_inspection_[module->id].push_back(std::move(done));
  internal::Request request;
  request.set_inspect(true);
  readers_.Ask(module, std::move(request), [this, module](const internal::Reply& reply) {
    module->info = reply.info();
    module->inspected = true;
    auto waiting = awaiting_inspection_.extract(module->id);
    for (Opened& opened : waiting.mapped()) opened(module);
  });
}

void Modules::Hold(Module& module, Fd file) {
  ++files_of_user_[module.owner.uid];
  module.file = std::make_shared<Fd>(std::move(file));
  module.on_unmapped = [this, &module] { OnUnmapped(module); };
}

void Modules::OnUnmapped(Module& module) {
  module.last_mapped = Clock::now();
  if (std::exchange(module.release_due, true)) return;
  loop_.After(HoldOf(module), [this, held = Find(module.id)] { Release(held); });
}

void Modules::Release(const ModuleRef& module) {
  ask_last_questions_();
  const Nanos left = module->last_mapped + HoldOf(*module) - Clock::now();
  if (module->mappings == 0 && left > Nanos(0))
    return loop_.After(left, [this, module] { Release(module); });
  module->release_due = false;
  if (module->mappings > 0) return;
  module->released_before = true;
  --files_of_user_[module->owner.uid];
  readers_.Close(module);
  name_readers_.Close(module);
  // The last close of a deleted file frees its blocks, which can take long.
  pools_.Of(module->owner.uid).Run([file = std::move(module->file)] {});
}

ModuleRef Modules::Find(ModuleId id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

void Modules::Sweep(Instant now) {
  const auto expired = [&](const auto& entry) {
    const Module& module = *entry.second;
    return module.mappings == 0 && !module.file && now - module.last_mapped > kKeepUnmapped;
  };
  for (const auto& [id, module] : by_id_) {
    if (module->mappings > 0) module->last_mapped = now;
  }
  absl::erase_if(files_, expired);
  absl::erase_if(vdsos_, expired);
  absl::erase_if(by_id_, expired);
}

}  // namespace spind
