#include "daemon/collect/kernel_side.h"

#include <linux/netlink.h>
#include <sys/socket.h>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace spind {
namespace {

Fd ListenForDevices() {
  Fd notices(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_KOBJECT_UEVENT));
  const sockaddr_nl kernel{.nl_family = AF_NETLINK, .nl_groups = 1};
  return bind(notices.get(), reinterpret_cast<const sockaddr*>(&kernel), sizeof(kernel)) == 0
             ? std::move(notices)
             : Fd();
}

}  // namespace

absl::StatusOr<KernelSide> KernelSide::Open(pid_t scope_pid, const Features& features) {
  auto programs = Programs::Load(scope_pid, features);
  RETURN_IF_ERROR(programs.status());
  auto ring = EventRing::Open(**programs);
  RETURN_IF_ERROR(ring.status());
  auto tables = WalkTables::Open(**programs);
  RETURN_IF_ERROR(tables.status());
  Samplers samplers(**programs);
  KernelSide kernel{*std::move(programs),
                    EventStream(*std::move(ring), scope_pid == 0),
                    *std::move(tables),
                    std::move(samplers),
                    std::vector<StackInterrupt>(features.wait_stacks.on() ? PossibleCpus() : 0),
                    ListenForDevices()};
  for (int cpu = 0; cpu < PossibleCpus(); ++cpu) RETURN_IF_ERROR(kernel.StartCpu(cpu));
  return kernel;
}

absl::Status KernelSide::StartCpu(int cpu) {
  RETURN_IF_ERROR(events.mappings().Start(cpu));
  RETURN_IF_ERROR(samplers.Start(cpu));
  if (stack_interrupts.empty()) return absl::OkStatus();
  auto interrupt = InstallStackInterrupt(*programs, cpu);
  RETURN_IF_ERROR(interrupt.status());
  stack_interrupts[cpu] = *std::move(interrupt);
  return absl::OkStatus();
}

std::set<int> KernelSide::TakeNewCpus() const {
  std::set<int> cpus;
  while (true) {
    std::array<char, 128> start{};
    if (recv(notices.get(), start.data(), start.size() - 1, 0) < 0) {
      if (errno != ENOBUFS) return cpus;
      for (int cpu = 0; cpu < PossibleCpus(); ++cpu) cpus.insert(cpu);
    }
    absl::string_view notice(start.data());
    if (int cpu = 0; absl::ConsumePrefix(&notice, "online@/devices/system/cpu/cpu") &&
                     absl::SimpleAtoi(notice, &cpu) && cpu >= 0 && cpu < PossibleCpus()) {
      cpus.insert(cpu);
    }
  }
}

}  // namespace spind
