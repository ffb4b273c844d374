#include "daemon/collect/host.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fmt/format.h>
#include <linux/capability.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include <cstdarg>
#include <filesystem>

#include "lib/base/fd.h"

namespace spind {
namespace {

int LogFromLibbpf(libbpf_print_level level, const char* format, va_list arguments) {
  if (level == LIBBPF_DEBUG || !spdlog::should_log(spdlog::level::debug)) return 0;
  return vfprintf(stderr, format, arguments);
}

bool MayTrace() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{};
  if (syscall(SYS_capget, &header, sets.data()) != 0) return false;
  const auto has = [&](int capability) {
    return (sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability)) != 0;
  };
  return has(CAP_SYS_ADMIN) || (has(CAP_BPF) && has(CAP_PERFMON));
}

// libbpf looks in /boot and some other places too.
bool HasBtf() {
  return access("/sys/kernel/btf/vmlinux", R_OK) == 0 ||
         std::unique_ptr<btf, void (*)(btf*)>(btf__load_vmlinux_btf(), btf__free) != nullptr;
}

}  // namespace

absl::Status CheckHost() {
  libbpf_set_print(LogFromLibbpf);
  if (!HasBtf()) {
    utsname system{};
    uname(&system);
    return absl::FailedPreconditionError(
        fmt::format("there is no BTF at /sys/kernel/btf/vmlinux. Boot a kernel built with "
                    "CONFIG_DEBUG_INFO_BTF=y; if a container only hides it, supply the file as "
                    "/boot/vmlinux-{}",
                    system.release));
  }
  if (ReadFile("/sys/kernel/security/lockdown", 256).value_or("").find("[confidentiality]") !=
      std::string::npos) {
    return absl::FailedPreconditionError(
        "the kernel is in lockdown for confidentiality, which forbids tracing. Boot with "
        "lockdown=integrity");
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

Restrictions Restrictions::OfThisProcess() {
  Restrictions restrictions{ReadFile("/sys/fs/selinux/enforce", 1).value_or("") == "1"};
  if (rlimit limit{}; getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
    restrictions.locked_bytes = limit.rlim_cur;
  return restrictions;
}

// SELinux refuses with EACCES, and the limit with EPERM.
absl::Status ExplainRefusal(std::string_view what, int error, const Restrictions& restrictions) {
  constexpr uint64_t kAmpleBytes = 512 << 20;
  std::string cure =
      "spind needs Linux 5.10 or RHEL 8.7, with BTF built in, outside user namespaces; `spind "
      "--verbose` shows the kernel's reason";
  if (error == EACCES && restrictions.selinux_enforces)
    cure =
        "SELinux may forbid it. Run spind in a domain that has the bpf and perf_event permissions, "
        "such as unconfined_service_t; `ausearch -m avc -c spind` shows what was denied";
  if (const uint64_t bytes = restrictions.locked_bytes.value_or(kAmpleBytes);
      error == EPERM && bytes < kAmpleBytes)
    cure = fmt::format(
        "Only {} KB of memory may be locked. Raise that with `ulimit -l unlimited`, or with "
        "LimitMEMLOCK=infinity in a unit; if it is not the cause, leave any user namespace",
        bytes >> 10);
  return absl::FailedPreconditionError(
      fmt::format("{}. {}", MessageOf(SystemError(what, error)), cure));
}

}  // namespace spind
