#include <google/protobuf/util/message_differencer.h>

#include <numeric>

#include "absl/strings/str_split.h"
#include "client/input/duration.h"
#include "client/views/calls.h"
#include "client/views/report.h"
#include "daemon/base/text.h"
#include "lib/base/host_list.h"
#include "lib/base/utf8.h"
#include "lib/profile/profile_file.h"
#include "tests/unit/support.h"

namespace spinctl {
namespace {

Profile ProfileNamed(const std::string& name) {
  Profile profile;
  profile.set_command(name);
  profile.set_pid(1);
  profile.set_wall_s(2);
  profile.mutable_time()->set_work_s(1);
  profile.mutable_time()->set_spin_s(1);
  profile.mutable_sampling()->set_samples(1000);
  auto& spin = *profile.add_spin();
  spin.set_runtime("other");
  spin.set_library(name);
  spin.set_seconds(1);
  profile.add_processes()->add_threads()->set_comm(name);
  profile.add_calls()->set_routine("dgemm");
  return profile;
}

Profile ProfileWithProbes(int counted, int failed) {
  Profile profile = ProfileNamed("job");
  profile.mutable_calls(0)->set_count(1234);
  for (int i = 0; i < counted + failed; ++i) {
    auto& process = *profile.add_processes();
    process.set_pid(100 + i);
    auto& library = *process.add_probed();
    library.set_library("/lib/blas.so");
    library.set_counted(i < counted);
    library.set_attach_delay_s(0.01);
    library.set_counted_from_s(0.02);
    if (i >= counted) library.set_error("too late");
  }
  return profile;
}

TEST(Calls, AreLowerBoundsIfAnyProcessWasNotCounted) {
  using testing::HasSubstr;
  const Screen screen{.columns = 200};
  EXPECT_THAT(CallSummary(ProfileWithProbes(3, 0), 1, screen), HasSubstr("1,234 calls"));
  Profile profile = ProfileWithProbes(6, 250);
  EXPECT_THAT(CallSummary(profile, 1, screen), HasSubstr("1,234+ calls"));
  EXPECT_THAT(CallsView(profile, screen), HasSubstr("not counted in 250 of 256 processes"));
  profile.clear_calls();
  EXPECT_THAT(CallsView(profile, screen), HasSubstr("some may have been made"));

  Profile late = ProfileWithProbes(2, 0);
  late.mutable_processes(1)->mutable_probed(0)->set_attach_delay_s(3);
  late.mutable_processes(1)->mutable_probed(0)->set_counted_from_s(3);
  EXPECT_THAT(CallSummary(late, 1, screen), HasSubstr("1,234+ calls"));
}

TEST(Names, LoseTheirArgumentsAndOuterScopes) {
  for (const auto& [whole, brief] : std::vector<std::pair<std::string, std::string>>{
           {"LAMMPS_NS::PairLJCut::compute(int, int)", "PairLJCut::compute"},
           {"void a::B<std::pair<int, int> >::run<3>(char const*) const", "B::run"},
           {"(anonymous namespace)::step(double)", "step"},
           {"n::V::operator<<(int)", "V::operator<<"},
           {"n::V::operator()(int) const", "V::operator()"},
           {"operator new(unsigned long)", "operator new"},
           {"solve(int) [clone ._omp_fn.1]", "solve._omp_fn.1"},
           {"n::S::go(int) const::{lambda(int)#1}::operator()(int) const",
            "S::go::{lambda#1}::operator()"},
           {"PMPI_Send", "MPI_Send"},
           {"libx.so+0x10", "libx.so+0x10"}}) {
    EXPECT_EQ(spind::ShortName(whole), brief);
  }
}

RC_GTEST_PROP(Names, NeverGrowOrVanish, ()) {
  const auto pieces = *rc::gen::container<std::vector<std::string>>(
      rc::gen::element<std::string>("a", "::", "(", ")", "<", ">", " ", "operator", "{lambda"));
  const std::string name = std::accumulate(pieces.begin(), pieces.end(), std::string("a"));
  RC_ASSERT(!spind::ShortName(name).empty() && spind::ShortName(name).size() <= name.size());
}

TEST(Report, DoesNotClearAJobWhoseCodeItCouldNotRead) {
  Profile profile = ProfileNamed("job");
  profile.set_diagnosed(true);
  profile.mutable_time()->set_spin_s(0);
  profile.clear_spin();
  EXPECT_THAT(ReportView(profile, {.columns = 80}), testing::HasSubstr("None of the faults"));
  profile.mutable_sampling()->set_unclassified_s(0.64);
  EXPECT_THAT(ReportView(profile, {.columns = 80}),
              testing::HasSubstr("Much is unknown: 64% of the CPU time"));
}

TEST(Duration, IsReadAsPeopleTypeIt) {
  for (const char* text :
       {"90", "90s", "1m30s", "1m 30s", "1.5min", "00:01:30", "1:30", " 90 S ", "90000ms"}) {
    EXPECT_EQ(ParseDuration(text).value_or(0), 90) << text;
  }
  for (const char* text :
       {"", "s", "-5", "-5s", "0", "1m30", "1:90", "nan", "inf", "1,5s", "1e99", "9999999h"}) {
    EXPECT_FALSE(ParseDuration(text).ok()) << text;
  }
}

RC_GTEST_PROP(ProfileFile, ReadsBackWhatWasWritten, (const std::string& name)) {
  const Profile profile = ProfileNamed(spind::ValidUtf8(name));
  const auto read = spind::DecodeProfile(spind::EncodeProfile(profile));
  RC_ASSERT(read.ok());
  RC_ASSERT(google::protobuf::util::MessageDifferencer::Equals(*read, profile));
}

TEST(ProfileFile, NoticesEveryTruncationAndEveryChangedByte) {
  const std::string bytes = spind::EncodeProfile(ProfileNamed("job"));
  for (size_t i = 1; i < bytes.size(); ++i) {
    EXPECT_THAT(spind::MessageOf(spind::DecodeProfile(bytes.substr(0, i)).status()),
                testing::HasSubstr("cut short"));
    std::string changed = bytes;
    changed[i] = static_cast<char>(~changed[i]);
    EXPECT_FALSE(spind::DecodeProfile(changed).ok()) << i;
  }
}

TEST(ProfileFile, RefusesNumbersThatAreNone) {
  Profile profile = ProfileNamed("job");
  profile.mutable_spin(0)->set_seconds(std::nan(""));
  EXPECT_FALSE(spind::DecodeProfile(spind::EncodeProfile(profile)).ok());
}

TEST(ProfileFile, RefusesStacksThatLeadNowhere) {
  Profile profile = ProfileNamed("job");
  auto& stacks = *profile.mutable_stacks();
  stacks.add_frames();
  stacks.add_node_frames(0);
  stacks.add_node_callers(0);
  EXPECT_TRUE(spind::DecodeProfile(spind::EncodeProfile(profile)).ok());
  stacks.set_node_callers(0, 1);
  EXPECT_FALSE(spind::DecodeProfile(spind::EncodeProfile(profile)).ok());
  stacks.set_node_callers(0, 0);
  stacks.add_times()->set_thread(2);
  EXPECT_FALSE(spind::DecodeProfile(spind::EncodeProfile(profile)).ok());
}

RC_GTEST_PROP(Views, KeepAnyNameAsTextWithinTheScreen, (const std::string& noise, bool unicode)) {
  const Screen screen{.unicode = unicode};
  const Profile profile =
      ProfileNamed(spind::ValidUtf8("\033[2J\r\n\xc2\x9b\xe2\x80\xae日本{}" + noise));
  for (const auto view : {ReportView, TopView, CallsView}) {
    for (const std::string& line :
         std::vector<std::string>(absl::StrSplit(view(profile, screen), '\n'))) {
      RC_ASSERT(WidthOf(line) <= screen.columns);
      for (std::string_view rest = line; !rest.empty();) {
        const spind::Character next = spind::FirstCharacter(rest);
        RC_ASSERT(next.valid && next.code >= 0x20 && next.code != 0x7f && next.code != 0x9b &&
                  next.code != 0x202e);
        RC_ASSERT(unicode || next.code < 0x80);
        rest.remove_prefix(next.bytes);
      }
    }
  }
}

TEST(CommandLine, IsQuotedAsAShellWouldTakeIt) {
  using std::string_view_literals::operator""sv;
  EXPECT_EQ(spind::JoinArguments("python3\0-c\0it's x\0\0\xff\0\0\0"sv),
            R"(python3 -c 'it'\''s x' '' \xff)");
}

std::string Expanded(std::string_view list) {
  const auto hosts = spind::ParseHostList(list);
  if (!hosts.ok()) return absl::IsResourceExhausted(hosts.status()) ? "too many" : "wrong";
  std::string text;
  for (const spind::HostPort& host : *hosts)
    text += (host.port == spind::kDefaultPort ? host.host : host.Text()) + " ";
  return text;
}

TEST(HostList, IsReadAsSlurmWritesIt) {
  EXPECT_EQ(Expanded("n[08-10,3],gpu"), "n08 n09 n10 n3 gpu ");
  EXPECT_EQ(Expanded("r[1-2]n[9-10].ib:7"), "r1n9.ib:7 r1n10.ib:7 r2n9.ib:7 r2n10.ib:7 ");
  EXPECT_EQ(Expanded(" a\r\nb, a,[::1]:7,"), "a b [::1]:7 ");
  for (const char* wrong : {"", "a[", "a]", "a[]", "a[2-1]", "a[1-]", "a[[1]]", "a:0", "a:65536",
                            "a/b", "unix:x", "a[1][1][1][1][1][1][1]"})
    EXPECT_EQ(Expanded(wrong), "wrong") << wrong;
  for (const char* many : {"a[0-1024]", "a[1-33]b[1-32]", "a[1-999999999999999999]", "a[1-1024],b"})
    EXPECT_EQ(Expanded(many), "too many") << many;
}

RC_GTEST_PROP(HostList, GivesOnlyPlainNamesWhateverIsTyped, ()) {
  const auto text = *rc::gen::container<std::string>(rc::gen::elementOf(std::string("a01[],-: /")));
  for (const spind::HostPort& host :
       spind::ParseHostList(text).value_or(std::vector<spind::HostPort>()))
    RC_ASSERT(spind::HostPort::Parse(host.Text()).value_or(spind::HostPort()) == host);
}

}  // namespace
}  // namespace spinctl
