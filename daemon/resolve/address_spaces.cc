#include "daemon/resolve/address_spaces.h"

#include <algorithm>

namespace spind {
namespace {

// Reading /proc/PID/maps holds up the job's own mmap calls.
constexpr auto kMapsInterval = std::chrono::seconds(5);
constexpr auto kAllMapsInterval = std::chrono::seconds(60);
// Most processes end before their first check. A process with very many mappings is checked less
// often, because reading them takes longer: 20,000 mappings give a pause of 3 to 5 s.
constexpr auto kCheckDelay = std::chrono::milliseconds(200);
constexpr Nanos kPausePerByteOfMaps{2500};

constexpr auto kFirstRetry = std::chrono::seconds(5);
constexpr auto kLongestRetry = std::chrono::minutes(10);
// A file that takes longer than this to open has probably hung, and nothing should wait for it.
constexpr auto kLongestOpening = std::chrono::seconds(3);

// A frame keeps its offset in 31 bits.
constexpr uint64_t kMaxOffset = 1ULL << 31;

AddressSpaceRef NewSpace(ProcessKey process, pid_t pid, pid_t tid, const Owner& owner) {
  return std::make_shared<AddressSpace>(AddressSpace{process, pid, tid, owner});
}

Instant NextCheckAfter(const Maps& maps) {
  return Clock::now() + kPausePerByteOfMaps * static_cast<int64_t>(maps.bytes);
}

bool Overlaps(const Maps& maps, const Mapping& mapping) {
  const auto first =
      std::partition_point(maps.code.begin(), maps.code.end(),
                           [&](const MappedCode& code) { return code.end <= mapping.start; });
  return first != maps.code.end() && first->start < mapping.end;
}

bool MayRecover(const Mapping& mapping) {
  return mapping.backing->module() && mapping.backing->module()->may_recover;
}

// A layout may be shared, so it is copied before a change.
Layout& OwnLayout(AddressSpace& space) {
  if (space.layout.use_count() > 1) space.layout = std::make_shared<Layout>(*space.layout);
  return *space.layout;
}

}  // namespace

AddressSpaces::AddressSpaces(Loop& loop, UserPools& pools, Modules& modules, WalkTables& tables,
                             Listener listener)
    : loop_(loop),
      pools_(pools),
      modules_(modules),
      tables_(tables),
      listener_(std::move(listener)) {}

void AddressSpaces::Add(const abi::ThreadReading& thread, const AddressSpaceRef& parent,
                        Instant time) {
  const ProcessKey process{thread.process_key};
  const AddressSpaceRef space = spaces_[process] =
      NewSpace(process, static_cast<pid_t>(thread.pid), static_cast<pid_t>(thread.tid),
               {thread.uid, thread.gid});
  if (!parent || parent->reading_maps) return ReadMaps(space);
  space->layout = parent->layout;
  // The parent may have unloaded a library just before the fork.
  CheckSoon(space, space->tid);
  for (const Mapping& mapping : space->layout->mappings()) Await(space, mapping, time);
}

void AddressSpaces::OnExit(const std::shared_ptr<Process>& process) {
  if (const AddressSpaceRef space = Find(process->key)) space->exited = process;
  Remove(process->key);
}

void AddressSpaces::Remove(ProcessKey process) {
  const auto removed = spaces_.extract(process);
  if (!removed) return;
  removed.mapped()->current = false;
  if (removed.mapped()->jit) removed.mapped()->jit->memory = nullptr;
  if (removed.mapped()->has_python) tables_.DropPython(process);
  if (!removed.mapped()->taught.empty()) tables_.DropMappings(process);
}

AddressSpaceRef AddressSpaces::Find(ProcessKey process) const {
  const auto found = spaces_.find(process);
  return found == spaces_.end() ? nullptr : found->second;
}

void AddressSpaces::OnExecBegun(ProcessKey process) {
  const AddressSpaceRef old = Find(process);
  if (!old) return;
  Remove(process);
  spaces_[process] = NewSpace(process, old->pid, old->pid, old->owner);
  spaces_[process]->exec_in_progress = true;
}

bool AddressSpaces::OnExecDone(const abi::ThreadReading& thread) {
  const ProcessKey process{thread.process_key};
  const AddressSpaceRef space = Find(process);
  if (space && std::exchange(space->exec_in_progress, false)) {
    space->owner = {thread.uid, thread.gid};
    return true;
  }
  // The mapping feed missed this exec. The kernel detaches the feed from a setuid program.
  Remove(process);
  Add(thread, nullptr, KernelTime(thread.time));
  return false;
}

void AddressSpaces::OnMapped(ProcessKey process, const MappedCode& code, Instant time) {
  const AddressSpaceRef space = Find(process);
  if (!space) return;
  Map(space, code, time);
  // A library can be loaded and unloaded before the kernel side sees the size of the code change.
  if (code.inode != 0) CheckSoon(space, code.tid);
}

void AddressSpaces::OnCodeShrank(ProcessKey process, pid_t tid, bool at_once) {
  const AddressSpaceRef space = Find(process);
  if (!space) return;
  CheckSoon(space, tid);
  if (at_once && Clock::now() >= space->next_check) Check(space);
}

void AddressSpaces::Map(const AddressSpaceRef& space, const MappedCode& code, Instant time) {
  const Mapping mapping{code.start, code.end, code.inode == 0 ? 0 : code.offset, code.inode,
                        std::make_shared<Backing>()};
  if (Raw(mapping.OffsetOf(mapping.end)) > kMaxOffset) return;
  // A JIT makes the same memory executable again and again.
  const Mapping* known = space->layout->Find(code.start);
  if (code.inode == 0 && known != nullptr && known->inode == 0 && known->end >= code.end) return;
  const bool stale =
      std::erase_if(space->taught, [&](uint64_t start) {
        const Mapping* old = space->layout->Find(start);
        return old == nullptr || (old->start < mapping.end && mapping.start < old->end);
      }) > 0;
  const bool added = OwnLayout(*space).Add(mapping);
  if (stale) WriteTable(*space);
  if (!added) return;

  Await(space, mapping, time);
  modules_.Open(code, time, space->owner,
                [this, backing = mapping.backing](const ModuleRef& module) {
                  backing->Set(module);
                  const auto waiting = opening_.extract(backing.get());
                  for (const Waiter& waiter : waiting.mapped()) {
                    Await(waiter.space, waiter.mapping, waiter.time);
                    // A check that ran while we were opening the file knew nothing of it.
                    if (module->file && !waiter.space->check_due)
                      CheckSoon(waiter.space, waiter.space->tid);
                  }
                  listener_.on_progress();
                });
}

void AddressSpaces::Await(const AddressSpaceRef& space, const Mapping& mapping, Instant time) {
  if (!mapping.backing->module()) {
    opening_[mapping.backing.get()].push_back({space, mapping, time});
  } else if (space->current || space->exited) {
    if (space->current) TeachPython(*space, mapping), NoteJitSource(space, mapping);
    if (space->current && MayRecover(mapping)) RetryLater(space);
    listener_.on_mapped(*space, mapping, time);
  }
}

void AddressSpaces::RetryLater(const AddressSpaceRef& space) {
  if (std::exchange(space->retry_due, true)) return;
  space->retry_delay = std::clamp<Nanos>(2 * space->retry_delay, kFirstRetry, kLongestRetry);
  loop_.After(space->retry_delay, [this, weak = std::weak_ptr(space)] {
    const AddressSpaceRef alive = weak.lock();
    if (!alive) return;
    alive->retry_due = false;
    alive->maps_read_at = {};
    ReadMaps(alive);
  });
}

void AddressSpaces::ReadMaps(const AddressSpaceRef& space) {
  const Instant now = Clock::now();
  const bool too_soon =
      space->maps_read_at != Instant() && now - space->maps_read_at < kMapsInterval;
  if (space->reading_maps || too_soon || !space->current) return;
  space->reading_maps = true;
  space->maps_read_at = now;
  pools_.Of(space->owner.uid)
      .Run([pid = space->pid, tid = space->tid] { return ReadMappedCode(pid, tid); },
           [this, space, before = space->layout, now](const Maps& maps) {
             space->next_check = NextCheckAfter(maps);
             for (const MappedCode& code : maps.code) {
               const Mapping* known = space->layout->Find(code.start);
               const Mapping* old = before->Find(code.start);
               // A mapping that the feed reported while we read /proc is the newer one.
               const bool newer =
                   known != nullptr && (old == nullptr || old->backing != known->backing);
               const bool same = known != nullptr && known->inode == code.inode &&
                                 known->end >= code.end && !MayRecover(*known);
               if (space->current && !newer && !same) Map(space, code, now);
             }
             space->reading_maps = false;
             listener_.on_progress();
           });
}

void AddressSpaces::CheckSoon(const AddressSpaceRef& space, pid_t changed_by) {
  space->changed_at = Clock::now();
  space->changed_by = changed_by;
  if (!std::exchange(space->check_due, true)) CheckAfter(space, kCheckDelay);
}

// The timer must not keep the space alive, because its mappings keep their files open.
void AddressSpaces::CheckAfter(const AddressSpaceRef& space, Nanos delay) {
  loop_.After(delay, [this, weak = std::weak_ptr(space)] {
    if (const AddressSpaceRef alive = weak.lock(); alive && alive->current) Check(alive);
  });
}

void AddressSpaces::Check(const AddressSpaceRef& space) {
  const Instant began = Clock::now();
  if (began < space->next_check) return CheckAfter(space, space->next_check - began);
  pools_.Of(space->owner.uid)
      .Run(
          [pid = space->pid, tid = space->tid, changed_by = space->changed_by] {
            Maps maps = ReadMappedCode(pid, tid);
            if (maps.code.empty()) maps = ReadMappedCode(pid, changed_by);
            return maps;
          },
          [this, space, before = space->layout, began](const Maps& maps) {
            listener_.before_unmapping();
            if (space->current && maps.whole) DropUnmapped(*space, *before, maps);
            space->next_check = NextCheckAfter(maps);
            // For a moment after it has reported a change, a thread reports no other.
            space->check_due = space->changed_at + Nanos(abi::kShrinkQuietNs) > began;
            if (space->check_due) CheckAfter(space, kCheckDelay);
          });
}

// `before` is the layout from before we read `maps`. A mapping that is newer may not be in them.
void AddressSpaces::DropUnmapped(AddressSpace& space, const Layout& before, const Maps& maps) {
  const auto is_gone = [&](const Mapping& mapping) {
    const Mapping* old = before.Find(mapping.start);
    return mapping.inode != 0 && old != nullptr && old->backing == mapping.backing &&
           !Overlaps(maps, mapping);
  };
  if (std::ranges::any_of(space.layout->mappings(), is_gone)) {
    OwnLayout(space).Remove(is_gone);
    const auto is_stale = [&](uint64_t start) { return space.layout->Find(start) == nullptr; };
    if (std::erase_if(space.taught, is_stale) > 0) WriteTable(space);
  }
  listener_.on_checked(space);
}

void AddressSpaces::ReadAllMaps() {
  if (Clock::now() < next_read_of_all_) return;
  next_read_of_all_ = Clock::now() + kAllMapsInterval;
  for (const auto& [process, space] : spaces_) ReadMaps(space);
}

bool AddressSpaces::Opening(uid_t user) const {
  const Instant now = Clock::now();
  const auto matters = [&](const AddressSpaceRef& space, Instant began) {
    return (user == 0 || space->owner.uid == user) && now - began < kLongestOpening;
  };
  return std::ranges::any_of(opening_,
                             [&](const auto& entry) {
                               const Waiter& first = entry.second.front();
                               return matters(first.space, first.time);
                             }) ||
         std::ranges::any_of(spaces_, [&](const auto& entry) {
           return entry.second->reading_maps && matters(entry.second, entry.second->maps_read_at);
         });
}

void AddressSpaces::Teach(AddressSpace& space, uint64_t exec_id,
                          const std::vector<uint64_t>& addresses) {
  if (!space.current) return;
  space.exec_id = exec_id;
  for (const uint64_t address : addresses) {
    const Mapping* mapping = space.layout->Find(address);
    if (mapping == nullptr || !mapping->backing->module()) continue;
    std::erase(space.taught, mapping->start);
    space.taught.push_back(mapping->start);
    if (space.taught.size() > abi::kMaxMappings) space.taught.erase(space.taught.begin());
  }
  WriteTable(space);
}

void AddressSpaces::TeachPython(AddressSpace& space, const Mapping& mapping) {
  const internal::PythonInfo& info = mapping.backing->module()->info.python();
  if (!info.error().empty() || info.offsets_size() != abi::kPythonFields) return;
  abi::PythonRuntime python{mapping.start - mapping.offset + info.runtime(), info.minor(),
                            info.free_threaded() ? 1U : 0U};
  std::copy(info.offsets().begin(), info.offsets().end(), python.offsets);
  tables_.SetPython(space.process, python);
  space.has_python = true;
}

void AddressSpaces::NoteJitSource(const AddressSpaceRef& space, const Mapping& mapping) {
  constexpr size_t kMaxDescriptors = 8;
  Module& module = *mapping.backing->module();
  const bool is_code = module.anonymous_end > module.anonymous_start && !module.jit;
  // A JIT maps its jitdump file only to tell profilers where it is.
  const bool is_dump =
      module.path.ends_with(".dump") && module.path.find("/jit-") != std::string::npos;
  if (!is_code && !is_dump && module.info.jit_descriptor() == 0) return;
  if (!space->jit) space->jit = std::make_shared<JitSources>(JitSources{++last_jit_, space->pid});
  JitSources& jit = *space->jit;
  if (is_dump) jit.dump = mapping.backing->module();
  const uint64_t descriptor = mapping.start - mapping.offset + module.info.jit_descriptor();
  if (module.info.jit_descriptor() != 0 && jit.descriptors.size() < kMaxDescriptors &&
      std::ranges::count(jit.descriptors, descriptor) == 0)
    jit.descriptors.push_back(descriptor);
  if (!is_code) return;
  module.jit = space->jit;
  if (std::exchange(jit.asked, true)) return;
  jit.opening = true;
  pools_.Of(space->owner.uid)
      .Run([tid = space->tid, uid = module.owner.uid] { return OpenMemory(tid, uid); },
           [this, weak = std::weak_ptr(space), sources = space->jit](Fd memory) {
             sources->opening = false;
             if (const auto alive = weak.lock(); alive && alive->current && memory.valid())
               sources->memory = std::make_shared<Fd>(std::move(memory));
             listener_.on_progress();
           });
}

void AddressSpaces::WriteTable(AddressSpace& space) {
  if (space.taught.empty()) return tables_.DropMappings(space.process);
  std::vector<uint64_t> starts = space.taught;
  std::sort(starts.begin(), starts.end());
  abi::MappingTable table{.exec_id = space.exec_id};
  for (const uint64_t start : starts) {
    const Mapping& mapping = *space.layout->Find(start);
    table.mappings[table.count++] = {mapping.start, mapping.end, Raw(mapping.backing->module()->id),
                                     static_cast<uint32_t>(mapping.offset)};
  }
  tables_.SetMappings(space.process, table);
}

}  // namespace spind
