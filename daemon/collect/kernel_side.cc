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

absl::Status StartCpu(KernelSide& kernel, int cpu) {
  RETURN_IF_ERROR(kernel.events.mappings().Start(cpu));
  RETURN_IF_ERROR(kernel.samplers.Start(cpu));
  if (kernel.doorbells.empty()) return absl::OkStatus();
  auto doorbell = InstallDoorbell(*kernel.programs, cpu);
  if (doorbell.ok()) kernel.doorbells[cpu] = *std::move(doorbell);
  return doorbell.status();
}

absl::Status StartEveryCpu(KernelSide& kernel) {
  for (int cpu = 0; cpu < PossibleCpus(); ++cpu) RETURN_IF_ERROR(StartCpu(kernel, cpu));
  return absl::OkStatus();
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
                    std::vector<Doorbell>(features.wait_stacks.on() ? PossibleCpus() : 0),
                    ListenForDevices()};
  RETURN_IF_ERROR(StartEveryCpu(kernel));
  return kernel;
}

absl::Status KernelSide::StartNewCpus() {
  std::array<char, 128> start{};
  if (recv(notices.get(), start.data(), start.size() - 1, 0) < 0)
    return errno == ENOBUFS ? StartEveryCpu(*this) : absl::OkStatus();
  absl::string_view notice(start.data());
  int cpu = 0;
  const bool is_cpu = absl::ConsumePrefix(&notice, "online@/devices/system/cpu/cpu") &&
                      absl::SimpleAtoi(notice, &cpu) && cpu >= 0 && cpu < PossibleCpus();
  return is_cpu ? StartCpu(*this, cpu) : absl::OkStatus();
}

}  // namespace spind
