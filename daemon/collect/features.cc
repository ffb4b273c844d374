#include "daemon/collect/features.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fmt/format.h>

#include "arch_registers.h"
#include "daemon/collect/uprobes.h"
#include "daemon/collect/user_read_guard.h"

namespace spind {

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

  const auto need = [](Feature& feature, bool has, std::string_view why_off) {
    if (feature.on() && !has) feature.why_off = why_off;
  };
  const auto has_helper = [](bpf_func_id helper) {
    return libbpf_probe_bpf_helper(BPF_PROG_TYPE_KPROBE, helper, nullptr) == 1;
  };
  const std::unique_ptr<btf, void (*)(btf*)> types(btf__load_vmlinux_btf(), btf__free);
  const auto has_type = [&](const char* name) {
    return types && btf__find_by_name_kind(types.get(), name, BTF_KIND_TYPEDEF) > 0;
  };
  need(features.task_pointers,
       has_helper(BPF_FUNC_get_current_task_btf) && has_helper(BPF_FUNC_task_pt_regs),
       "the kernel has no bpf_task_pt_regs");
  need(features.task_storage, has_helper(BPF_FUNC_task_storage_get),
       "the kernel has no task storage");
  need(features.task_storage, features.task_pointers.on(), "it needs task-pointers");
  need(features.sleeping_reads,
       has_type("btf_bpf_copy_from_user_task") && has_helper(BPF_FUNC_loop),
       "the kernel cannot read a sleeping thread's memory");
  need(features.cookies, has_helper(BPF_FUNC_get_attach_cookie), "the kernel has no BPF cookies");

  need(features.calls, CanAttachSingleProbes(), "the kernel has no uprobes");
  need(features.uprobe_multi, CanAttachProbeSets(),
       "the kernel has no uprobe_multi that follows all threads");
  need(features.uprobe_multi, features.cookies.on(), "it needs cookies");
  if (features.user_stacks.on()) features.user_stacks.why_off = WhyUserReadsAreUnsafe();
  need(features.kernel_unwind, features.user_stacks.on(), "it needs user-stacks");
  need(features.wait_stacks, has_type("btf_trace_" STACK_INTERRUPT),
       "the kernel has no " STACK_INTERRUPT " tracepoint");
  need(features.parked_stacks, features.wait_stacks.on(), "it needs wait-stacks");
  return features;
}

}  // namespace spind
