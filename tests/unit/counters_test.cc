#include <filesystem>
#include <fstream>

#include "client/views/workload.h"
#include "daemon/counters/formula.h"
#include "daemon/counters/job_counters.h"
#include "tests/unit/support.h"

namespace spind {
namespace {

using testing::DoubleNear;
using testing::HasSubstr;
using testing::Pair;

// The layouts that arch/x86/events/{amd,intel}/core.c publish.
std::filesystem::path FakePmus(bool intel) {
  std::filesystem::path pmus =
      std::filesystem::path(testing::TempDir()) / (intel ? "spind-intel" : "spind-amd");
  std::map<std::string, std::string> files = {
      {"type", "4"},
      {"format/event", intel ? "config:0-7" : "config:0-7,32-35"},
      {"format/umask", "config:8-15"},
      {"format/edge", "config:18"},
      {"format/cmask", "config:24-31"}};
  if (intel) {
    files["format/ldlat"] = "config1:0-15";
    files["events/slots"] = "event=0x00,umask=0x4";
    int umask = 0x80;
    for (const char* name : {"retiring", "bad-spec", "fe-bound", "be-bound", "heavy-ops",
                             "br-mispredict", "fetch-lat", "mem-bound"})
      files[std::string("events/topdown-") + name] = "event=0x00,umask=" + std::to_string(umask++);
  }
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((pmus / "cpu" / name).parent_path());
    std::ofstream(pmus / "cpu" / name) << text << "\n";
  }
  return pmus;
}

std::array<uint64_t, 3> Config(const std::string& event, bool intel) {
  return EncodeEvent(event, FakePmus(intel)).value_or(EventCode{}).config;
}

TEST(Encoding, FollowsTheLayoutsInSysfs) {
  EXPECT_EQ(Config("cpu/event=0x1a0,umask=0x1e/", false)[0], 0x1'0000'1ea0);
  EXPECT_EQ(Config("cpu/event=0x0d,umask=0x01,cmask=1,edge/", true)[0], 0x0104'010d);
  EXPECT_EQ(Config("cpu/topdown-be-bound/", true)[0], 0x8300);
  EXPECT_THAT(Config("cpu/event=0xcd,ldlat=3/", true), testing::ElementsAre(0xcd, 3, 0));
  EXPECT_EQ(EncodeEvent("cache/config=0x10003/", "/nowhere").value_or(EventCode{}).type, 3U);
  for (const char* wrong : {"cpu/event=0x1a0/", "cpu", "cpu/event=x/", "cpu//", "cpu/event=1/u"})
    EXPECT_TRUE(absl::IsInvalidArgument(EncodeEvent(wrong, FakePmus(true)).status())) << wrong;
  for (const char* lacking : {"cpu/slots/", "cpu_core/event=1/"})
    EXPECT_TRUE(absl::IsNotFound(EncodeEvent(lacking, FakePmus(false)).status())) << lacking;
}

TEST(Formula, HasTheUsualPrecedenceAndRefusesNonsense) {
  EXPECT_EQ(Evaluate("1 - 2 - 3 * (a + 4) / 2 / 3", {{"a", 2}}).value_or(0), -4);
  for (const std::string& wrong : {std::string(), std::string("1 +"), std::string("(1"),
                                   std::string("1 2"), std::string("b"), std::string(9999, '(')})
    EXPECT_FALSE(Evaluate(wrong, {}).ok()) << wrong;
}

v1::Hardware Worked(const std::string& cpu, const std::map<std::string, uint64_t>& counts) {
  const auto plan =
      CounterPlan::Parse(BuiltInTables(), "", cpu, FakePmus(cpu.starts_with("Genuine")));
  v1::Hardware hardware;
  EXPECT_TRUE(plan.ok()) << plan.status();
  if (!plan.ok()) return hardware;
  for (const auto& group : plan->groups) {
    for (const CounterPlan::Event& planned : group) {
      EXPECT_TRUE(planned.code.has_value()) << planned.name;
      if (!counts.contains(planned.name)) continue;
      v1::HardwareEvent& event = *hardware.add_events();
      event.set_name(planned.name);
      event.set_count(counts.at(planned.name));
      event.set_enabled_s(2);
      event.set_counted_s(1);
    }
  }
  plan->AddMetrics(hardware);
  return hardware;
}

void ExpectMetrics(const v1::Hardware& hardware, const std::map<std::string, double>& expected) {
  std::map<std::string, double> found;
  for (const v1::Metric& metric : hardware.metrics()) found[metric.name()] = metric.value();
  EXPECT_EQ(found.size(), expected.size());
  for (const auto& [name, value] : expected)
    EXPECT_THAT(found, testing::Contains(Pair(name, DoubleNear(value, 1e-9))));
}

TEST(TopDown, OfIceLake) {
  // Of 1,000 slots, 10 dropped ones leave the front end, and 4 clears move 20 to the back end.
  ExpectMetrics(Worked("GenuineIntel-6-6A", {{"_slots", 1000},
                                             {"_retiring", 400},
                                             {"_bad", 100},
                                             {"_front", 200},
                                             {"_back", 300},
                                             {"_dropped", 10},
                                             {"_clears", 4},
                                             {"_nothing_delivered", 26},
                                             {"_memory_stalls", 40},
                                             {"_stalls", 50},
                                             {"_store_stalls", 10},
                                             {"_one_port", 20},
                                             {"_two_ports", 50}}),
                {{"retiring", 0.4},
                 {"frontend", 0.19},
                 {"frontend_latency", 0.12},
                 {"frontend_bandwidth", 0.07},
                 {"backend", 0.32},
                 {"backend_memory", 0.16},
                 {"backend_core", 0.16},
                 {"bad_speculation", 0.09}});
}

TEST(TopDown, OfSapphireRapidsWithItsFlops) {
  ExpectMetrics(Worked("GenuineIntel-6-8F", {{"_slots", 1000},
                                             {"_retiring", 400},
                                             {"_bad", 100},
                                             {"_front", 200},
                                             {"_back", 300},
                                             {"_dropped", 10},
                                             {"_latency", 150},
                                             {"_memory", 250},
                                             {"_scalar", 7},
                                             {"_double_128", 1},
                                             {"_single_128", 1},
                                             {"_double_256", 10},
                                             {"_single_256", 0},
                                             {"_double_512", 100},
                                             {"_single_512", 1}}),
                {{"retiring", 0.4},
                 {"frontend", 0.19},
                 {"frontend_latency", 0.14},
                 {"frontend_bandwidth", 0.05},
                 {"backend", 0.3},
                 {"backend_memory", 0.25},
                 {"backend_core", 0.05},
                 {"bad_speculation", 0.11},
                 {"flops_scalar", 7},
                 {"flops_128", 6},
                 {"flops_256", 40},
                 {"flops_512", 816},
                 {"flops", 869}});
}

TEST(TopDown, OfZen4AndZen5AndNotOfZen3) {
  // 1,200 slots: 200 cycles of 6, or 150 of 8.
  for (const auto& [cpu, width] :
       {std::pair("AuthenticAMD-25-11", 6U), {"AuthenticAMD-26-2", 8U}}) {
    spinctl::Profile profile;
    *profile.mutable_hardware() = Worked(cpu, {{"_cycles", 1200 / width},
                                               {"_retired", 480},
                                               {"_dispatched", 540},
                                               {"_no_ops", 240},
                                               {"_starved", 120 / width},
                                               {"_stalls", 300},
                                               {"_sibling", 120},
                                               {"_incomplete", 50},
                                               {"_load_incomplete", 40},
                                               {"cycles", 200},
                                               {"instructions", 500}});
    ExpectMetrics(profile.hardware(), {{"retiring", 0.4},
                                       {"frontend", 0.2},
                                       {"frontend_latency", 0.1},
                                       {"frontend_bandwidth", 0.1},
                                       {"backend", 0.25},
                                       {"backend_memory", 0.2},
                                       {"backend_core", 0.05},
                                       {"bad_speculation", 0.05},
                                       {"smt_contention", 0.1},
                                       {"ipc", 2.5}});
    EXPECT_THAT(spinctl::HardwareSection(profile, false, {}),
                testing::AllOf(HasSubstr("memory 20%, core 5%"), HasSubstr("~500"),
                               HasSubstr("counted for 1.00 s, 50%")));
  }
  ExpectMetrics(Worked("AuthenticAMD-25-1",
                       {{"_cycles", 1}, {"_retired", 1}, {"cycles", 0}, {"instructions", 1}}),
                {});
}

TEST(Amd, HasItsOwnMaskForFlopsAndCountsL2AsTheCache) {
  for (const auto& [cpu, mask] :
       {std::pair("AuthenticAMD-25-11", 0x1fU), {"AuthenticAMD-26-2", 0x0fU}}) {
    const auto plan = CounterPlan::Parse(BuiltInTables(), "", cpu, FakePmus(false));
    std::vector<uint64_t> codes;
    for (const auto& group : plan.value().groups) {
      if (group[0].name == "_flops") codes.push_back(group[0].code.value_or(EventCode{}).config[0]);
    }
    EXPECT_THAT(codes, testing::ElementsAre(mask << 8 | 0x03));
    spinctl::Profile profile;
    *profile.mutable_hardware() = Worked(cpu, {{"cache_references", 100}, {"cache_misses", 25}});
    EXPECT_THAT(spinctl::HardwareSection(profile, false, {}),
                testing::AllOf(HasSubstr("L2 cache misses"), HasSubstr("L2 miss share")));
  }
}

TEST(Multiplexing, ScalesEachThreadAndStandsInForThoseNeverCounted) {
  const v1::HardwareEvent event = SumReadings({{100, 4000, 1000}, {200, 2000, 2000}, {0, 3000, 0}});
  EXPECT_EQ(event.count(), 900U);
  EXPECT_DOUBLE_EQ(event.counted_s() / event.enabled_s(), 1.0 / 3);
}

}  // namespace
}  // namespace spind
