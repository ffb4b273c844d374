#include "daemon/collect/features.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fmt/format.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include <array>
#include <filesystem>
#include <tuple>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "daemon/collect/uprobes.h"
#include "lib/base/fd.h"

namespace spind {
namespace {

using Release = std::tuple<int, int, int>;

bool MayTrace() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{};
  if (syscall(SYS_capget, &header, sets.data()) != 0) return false;
  const auto has = [&](int capability) {
    return (sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability)) != 0;
  };
  return has(CAP_SYS_ADMIN) || (has(CAP_BPF) && has(CAP_PERFMON));
}

// Returns the highest release in `text` that has the same major and minor numbers as the first.
Release UpstreamRelease(const std::string& text) {
  Release best;
  for (const absl::string_view word : absl::StrSplit(text, absl::ByAnyChar(" -+~_\n"))) {
    const std::vector<absl::string_view> parts = absl::StrSplit(word, '.');
    Release found;
    auto& [major, minor, patch] = found;
    if (parts.size() < 3 || !absl::SimpleAtoi(parts[0], &major) ||
        !absl::SimpleAtoi(parts[1], &minor) || !absl::SimpleAtoi(parts[2], &patch)) {
      continue;
    }
    const bool same_series = major == std::get<0>(best) && minor == std::get<1>(best);
    if (best == Release() || same_series) best = std::max(best, found);
  }
  return best;
}

}  // namespace

absl::Status CheckHost() {
  if (access("/sys/kernel/btf/vmlinux", R_OK) != 0) {
    return absl::FailedPreconditionError(
        "this kernel has no BTF (/sys/kernel/btf/vmlinux is missing). Boot one built with "
        "CONFIG_DEBUG_INFO_BTF=y, as in RHEL 9, Ubuntu 22.04 and Debian 12; in a container, "
        "mount /sys");
  }
  if (!MayTrace()) {
    return absl::PermissionDeniedError(
        "tracing needs privileges that this process lacks (CAP_BPF and CAP_PERFMON). Run spind as "
        "root, with sudo; in a container, start the container with --privileged");
  }
  std::error_code error;
  if (std::filesystem::read_symlink("/proc/self", error) != std::to_string(getpid())) {
    return absl::FailedPreconditionError(
        "/proc belongs to another PID namespace. Mount this namespace's own, as `unshare "
        "--mount-proc` does");
  }
  return absl::OkStatus();
}

// Hardened usercopy began to take a vmap lock in 5.19, also in copy_from_user_nofault. Commit
// d319f344561d ("mm: Fix copy_from_user_nofault()") ended that in 6.4, 6.3.10 and 6.1.36. We cannot
// test for a deadlock safely, so this is the only check that goes by kernel version.
bool HasUserReadDeadlock(std::string_view release, std::string_view build) {
  const Release found = UpstreamRelease(fmt::format("{} {}", release, build));
  return (found >= Release(5, 19, 0) && found < Release(6, 1, 36)) ||
         (found >= Release(6, 2, 0) && found < Release(6, 3, 10));
}

absl::StatusOr<Features> ProbeFeatures(const std::vector<std::string>& disabled) {
  Features features;
  const std::vector<Feature*> all = features.All();
  for (const std::string& name : disabled) {
    const auto found =
        std::find_if(all.begin(), all.end(), [&](auto* f) { return f->name == name; });
    if (found == all.end()) {
      std::vector<std::string_view> names;
      names.reserve(all.size());
      for (const Feature* feature : all) names.push_back(feature->name);
      return absl::InvalidArgumentError(fmt::format(
          "--disable: there is no feature '{}'. Choose from {}", name, fmt::join(names, ", ")));
    }
    (*found)->why_off = "turned off with --disable";
  }

  if (!CanAttachSingleProbes()) {
    features.calls.why_off = "the kernel has no uprobes";
  } else if (libbpf_probe_bpf_helper(BPF_PROG_TYPE_KPROBE, BPF_FUNC_get_attach_cookie, nullptr) !=
             1) {
    features.calls.why_off = "the kernel has no BPF cookies";
  }
  if (!CanAttachProbeSets()) {
    features.uprobe_multi.why_off = "the kernel has no uprobe_multi that follows all threads";
  }
  utsname system{};
  uname(&system);
  const std::string signature = ReadFile("/proc/version_signature", 256).value_or("");
  if (HasUserReadDeadlock(system.release, fmt::format("{} {}", system.version, signature))) {
    features.user_stacks.why_off = "reading a stack can deadlock this kernel; update it";
  }
  if (!features.user_stacks.on()) features.kernel_unwind.why_off = "it needs user-stacks";
  const std::unique_ptr<btf, void (*)(btf*)> types(btf__load_vmlinux_btf(), btf__free);
  const auto has = [&](const char* name, int kind) {
    return types && btf__find_by_name_kind(types.get(), name, kind) > 0;
  };
  if (!has("btf_trace_irq_work_entry", BTF_KIND_TYPEDEF))
    features.wait_stacks.why_off = "the kernel has no irq_work tracepoint";
  if (!has("btf_bpf_copy_from_user_task", BTF_KIND_TYPEDEF)) {
    features.parked_stacks.why_off = "the kernel cannot read a sleeping thread's memory";
  }
  if (!features.wait_stacks.on()) features.parked_stacks.why_off = "it needs wait-stacks";
  return features;
}

}  // namespace spind
