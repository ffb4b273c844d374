// The parsers of what people type, and of the names of cgroups.
#include "client/input/duration.h"
#include "daemon/config/config.h"
#include "daemon/counters/formula.h"
#include "daemon/counters/plan.h"
#include "lib/base/host_list.h"
#include "lib/catalog/job_facts.h"
#include "lib/catalog/schedulers.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string text(data, data + size);
  if (const auto hosts = spind::ParseHostList(text); hosts.ok()) {
    if (hosts->empty() || hosts->size() > spind::kMaxHosts) abort();
    if (spind::HostPort::Parse(hosts->front().Text()).value() != hosts->front()) abort();
  }
  if (const auto seconds = spinctl::ParseDuration(text); seconds.ok() && !(*seconds > 0)) abort();

  const spind::JobPlace place = spind::CgroupLayouts().FindJob(text);
  if (place.scheduler.empty() != place.cgroup_id.empty()) abort();
  spind::JobOfStepDaemon(text);
  spind::NamesJob(text, {"12.server", "12", "11", "1"});
  spind::NodesOfJob(text, "2(x3)");
  spind::NodesOfJob("n[1-3]", text);
  spinctl::ParseSince(text).IgnoreError();

  spind::Evaluate(text, {{"a", 1}, {"b", 0}}).IgnoreError();
  for (const absl::Status& status :
       {spind::ParseConfig(text, "file").status(),
        spind::CounterPlan::Parse(text, "file", "GenuineIntel-6-6A", "/nonexistent").status()}) {
    if (!status.ok() && !spind::MessageOf(status).starts_with("file:")) abort();
  }
  return 0;
}
