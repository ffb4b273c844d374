#include <re2/re2.h>

#include "lib/diagnose/findings.h"
#include "lib/diagnose/system_calls.h"

namespace spind {
namespace {

enum class IoKind { kNone, kSyncs, kManyFiles, kTinyCalls, kStorage };

IoKind IoKindOf(const Stretch& stretch) {
  static const RE2 kSync("f(data)?sync|msync|syncfs|sync_file_range");
  static const RE2 kNames(
      "(open|creat|unlink|rename|mkdir|rmdir|f?access|readlink)(at)?(2|64)?(_nocancel)?|close|"
      "(new)?[fl]?stat(at|x)?(64)?|getdents(64)?");
  static const RE2 kTransfer("p?(read|write)v?(2|64)?(_nocancel)?|lseek(64)?");
  const bool blocked = StateOf(stretch.time) == State::kBlocked;
  const WaitReason reason = ReasonOf(stretch.time);
  if (blocked && reason != WaitReason::kIo && reason != WaitReason::kPageFault)
    return IoKind::kNone;
  const std::string call(SystemCallOf(stretch.frames));
  if (RE2::FullMatch(call, kSync) || InKernelFunction(stretch.frames, {"vfs_fsync"}))
    return IoKind::kSyncs;
  if (RE2::FullMatch(call, kNames)) return IoKind::kManyFiles;
  if (blocked) return IoKind::kStorage;
  return RE2::FullMatch(call, kTransfer) ? IoKind::kTinyCalls : IoKind::kNone;
}

// Returns the file that has most of the time that has a name, or else the folder that does.
std::string NameFiles(const v1::Stacks& stacks, const Legs& legs) {
  std::map<std::string, double> by_name;
  double named_s = 0;
  for (const Leg* leg : legs) {
    const v1::Object* object = ObjectOf(stacks, leg->time);
    if (object == nullptr || KindOf(*object) != ObjectKind::kFile || object->name().empty())
      continue;
    const std::string& path = object->name();
    named_s += leg->time.seconds();
    by_name[path] += leg->time.seconds();
    for (size_t at = 0; (at = path.find('/', at + 1)) != std::string::npos;)
      by_name[path.substr(0, at + 1)] += leg->time.seconds();
  }
  std::string longest;
  for (const auto& [name, seconds] : by_name) {
    if (seconds > named_s / 2 && name.size() > longest.size()) longest = name;
  }
  return longest.empty() ? "" : (longest.ends_with('/') ? " in " : " on ") + longest;
}

// In a call that moves few bytes, much of the time goes on entering and leaving the kernel. In a
// large one nearly all goes on the file's pages. A pipe is not a slow file.
bool AreTiny(const Legs& legs) {
  constexpr double kShareOfEntries = 0.15;
  double entries_s = 0;
  double others_s = 0;
  for (const Leg* leg : legs) {
    if (!InKernelFunction(leg->frames, {"vfs_"})) entries_s += leg->time.seconds();
    if (InKernelFunction(leg->frames,
                         {"pipe_", "anon_pipe_", "sock_", "tty_", "eventfd_", "proc_", "seq_read"}))
      others_s += leg->time.seconds();
  }
  return entries_s > kShareOfEntries * SecondsOf(legs) &&
         others_s < (SecondsOf(legs) - entries_s) / 10;
}

struct IoWords {
  std::string_view subject;
  std::string_view doing;
  std::string_view cure;
};

IoWords WordsFor(IoKind kind) {
  switch (kind) {
    case IoKind::kSyncs:
      return {"Syncing to disk", "writing and syncing",
              "Sync less often, as once for each checkpoint or transaction of many records."};
    case IoKind::kManyFiles:
      return {"Using many small files", "opening, finding and closing files",
              "Keep the data in a few large files, and keep those open."};
    case IoKind::kTinyCalls:
      return {"Reading or writing a few bytes at a time", "in small reads and writes",
              "Use a buffer of 64 KB or more, and do not flush after each record."};
    default:
      return {"Waiting for storage", "waiting for the file system",
              "Put the files on faster storage, such as the node's own disk. Keep them open, and "
              "overlap the I/O with work."};
  }
}

}  // namespace

void FindSlowIo(Diagnosis& diagnosis) {
  constexpr double kShare = 0.2;
  std::map<IoKind, Legs> by_kind;
  for (Leg* leg : diagnosis.OpenLegs()) by_kind[IoKindOf(*leg)].push_back(leg);
  by_kind.erase(IoKind::kNone);
  std::map<IoKind, IoKind> moved;
  const auto move = [&](IoKind from, IoKind to) {
    std::ranges::copy(std::exchange(by_kind[from], {}), std::back_inserter(by_kind[to]));
    moved[from] = to;
  };
  const auto seconds = [&](IoKind kind) { return SecondsOf(by_kind[kind]); };
  const v1::Stacks& stacks = diagnosis.profile().stacks();
  // A sync or a small file comes with a few small calls, which go when it goes.
  for (const auto& [from, to] : {std::pair(IoKind::kManyFiles, IoKind::kSyncs),
                                 {IoKind::kTinyCalls, IoKind::kSyncs},
                                 {IoKind::kTinyCalls, IoKind::kManyFiles}}) {
    if (seconds(from) < seconds(to) && !moved.contains(from)) move(from, to);
  }
  // One file that is slow to close or delete is a matter of storage.
  if (NameFiles(stacks, by_kind[IoKind::kManyFiles]).starts_with(" on "))
    move(IoKind::kManyFiles, IoKind::kStorage);
  for (const auto& [kind, legs] : by_kind) {
    const double wall_s = SecondsOf(legs);
    if (!diagnosis.HoldsUp(wall_s, kShare) || (kind == IoKind::kTinyCalls && !AreTiny(legs)))
      continue;
    double cpu_s = 0;
    diagnosis.ForEachStretch(State::kWork, [&, wanted = kind](const Stretch& stretch) {
      IoKind own = IoKindOf(stretch);
      while (moved.contains(own)) own = moved[own];
      if (own == wanted) cpu_s += stretch.time.seconds();
    });
    const IoWords words = WordsFor(kind);
    v1::Finding& finding = diagnosis.Add("slow-io", "caller", cpu_s, wall_s);
    finding.set_subject(std::string(words.subject));
    finding.set_evidence(fmt::format("The job spent {} {}{}{}.", Duration(wall_s), words.doing,
                                     NameFiles(stacks, legs), PlaceAt(LinesOf(legs), finding)));
    finding.set_change(std::string(words.cure));
    Explain(legs);
  }
}

}  // namespace spind
