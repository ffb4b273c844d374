#include "daemon/collect/uprobes.h"

#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include <array>

#include "daemon/collect/perf_event.h"
#include "daemon/collect/skeleton.h"

namespace spind {
namespace {

// BPF_LINK_CREATE's arguments for uprobe_multi, which libbpf 1.1 has no call for.
struct SetAttributes {
  uint32_t program;
  uint32_t target;
  uint32_t attach_type = kUprobeMultiAttachType;
  uint32_t link_flags;
  const char* path;
  const uint64_t* offsets;
  const uint64_t* reference_counters;
  const uint64_t* cookies;
  uint32_t count;
  uint32_t flags;
  pid_t pid;
  uint32_t padding;
};

Fd CreateSet(int program, pid_t pid, const std::string& path, const std::vector<Probe>& probes) {
  std::vector<uint64_t> offsets;
  std::vector<uint64_t> cookies;
  for (const Probe& probe : probes) {
    offsets.push_back(Raw(probe.offset));
    cookies.push_back(probe.cookie.bits);
  }
  const SetAttributes attributes{.program = static_cast<uint32_t>(program),
                                 .path = path.c_str(),
                                 .offsets = offsets.data(),
                                 .cookies = cookies.data(),
                                 .count = static_cast<uint32_t>(probes.size()),
                                 .pid = pid};
  return Fd(static_cast<int>(syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes))));
}

uint32_t UprobeEventType() {
  static const uint32_t kType = ProbeEventType("uprobe");
  return kType;
}

// CookieOf in bpf/fallbacks.h reads it back.
std::string SpellCookie(uint64_t cookie, const std::string& absolute_path) {
  std::string path = "/";
  for (int bit = 0; bit < 64; ++bit) path += (cookie >> bit & 1) != 0 ? "//" : "./";
  return path + absolute_path;
}

// The event names one thread, but the program runs for every thread that shares its memory.
Fd CreateSingle(int program, pid_t pid, const std::string& path, const Probe& probe,
                bool has_cookies) {
  const std::string spelt = has_cookies ? path : SpellCookie(probe.cookie.bits, path);
  perf_event_attr attributes{.type = UprobeEventType()};
  attributes.uprobe_path = reinterpret_cast<uint64_t>(spelt.c_str());
  attributes.probe_offset = Raw(probe.offset);
  Fd event = OpenPerfEvent(attributes, pid, kAnyCpu);
  if (!event.valid()) return event;
  if (!has_cookies)
    return ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, program) == 0 ? std::move(event) : Fd();
  bpf_link_create_opts options{};
  options.sz = sizeof(options);
  options.perf_event.bpf_cookie = probe.cookie.bits;
  return Fd(bpf_link_create(program, event.get(), BPF_PERF_EVENT, &options));
}

}  // namespace

absl::Status CheckSafeToProbe(const Fd& file) {
  struct statfs system {};
  if (fstatfs(file.get(), &system) != 0) return SystemError("its file system does not answer");
  if (system.f_type != FUSE_SUPER_MAGIC) return absl::OkStatus();
  return absl::FailedPreconditionError("it is on FUSE, where a probe could stall the node");
}

bool CanAttachSingleProbes() { return UprobeEventType() != 0; }

// We make two requests for "/", which is not a regular file, so neither attaches anything. A kernel
// that knows the link type rejects that path with EBADF. If its pid filter follows all threads, it
// also rejects a negative pid, with EINVAL, before it looks at the path.
bool CanAttachProbeSets() {
  const std::array<bpf_insn, 2> return_zero = {
      bpf_insn{.code = BPF_ALU64 | BPF_MOV | BPF_K},
      bpf_insn{.code = BPF_JMP | BPF_EXIT},
  };
  bpf_prog_load_opts options{};
  options.sz = sizeof(options);
  options.expected_attach_type = static_cast<bpf_attach_type>(kUprobeMultiAttachType);
  const Fd program(bpf_prog_load(BPF_PROG_TYPE_KPROBE, nullptr, "GPL", return_zero.data(),
                                 return_zero.size(), &options));
  const auto fails_with = [&](pid_t pid, int error) {
    return !CreateSet(program.get(), pid, "/", {Probe{}}).valid() && errno == error;
  };
  return program.valid() && fails_with(0, EBADF) && fails_with(-1, EINVAL);
}

Uprobes::Uprobes(const Programs& programs, bool in_sets, Purpose purpose)
    : in_sets_(in_sets),
      has_cookies_(programs.skeleton().rodata->settings.cookies != 0),
      active_probes_(bpf_map__fd(programs.skeleton().maps.active_probes)),
      timers_(bpf_map__fd(programs.skeleton().maps.timers)) {
  const auto& all = programs.skeleton().progs;
  program_ =
      bpf_program__fd(purpose == Purpose::kTiming ? (in_sets ? all.OnTimedMulti : all.OnTimed)
                                                  : (in_sets ? all.OnCallMulti : all.OnCall));
}

absl::StatusOr<ProbeLinks> Uprobes::Attach(pid_t pid, const Fd& file,
                                           const std::vector<Probe>& probes) const {
  const std::string path = file.ProcPath();
  ProbeLinks links;
  for (size_t i = 0; i < probes.size(); i += in_sets_ ? probes.size() : 1) {
    Fd link = in_sets_ ? CreateSet(program_, pid, path, probes)
                       : CreateSingle(program_, pid, path, probes[i], has_cookies_);
    if (!link.valid()) return SystemError("cannot attach probes");
    links.push_back(std::move(link));
  }
  return links;
}

absl::Status Uprobes::SetActiveProbes(ProcessKey process, const abi::ActiveProbes& active) const {
  if (bpf_map_update_elem(active_probes_, &process, &active, BPF_ANY) == 0) return absl::OkStatus();
  return SystemError("too many processes are probed already");
}

absl::Status Uprobes::AddTimer(uint32_t id, const abi::Timer& timer) const {
  if (bpf_map_update_elem(timers_, &id, &timer, BPF_NOEXIST) == 0) return absl::OkStatus();
  return absl::ResourceExhaustedError("too many functions are being timed on this node");
}

abi::Timer Uprobes::TakeTimer(uint32_t id) const {
  abi::Timer timer{};
  bpf_map_lookup_elem(timers_, &id, &timer);
  bpf_map_delete_elem(timers_, &id);
  return timer;
}

void Uprobes::DropActiveProbes(ProcessKey process) const {
  bpf_map_delete_elem(active_probes_, &process);
}

}  // namespace spind
