#include "daemon/collect/features.h"
#include "daemon/resolve/layout.h"
#include "daemon/resolve/proc_files.h"
#include "tests/unit/support.h"

namespace spind {
namespace {

RC_GTEST_PROP(Layout, FindsTheLastMappingMadeOverEachAddress, ()) {
  constexpr uint64_t kAddresses = 40;
  Layout layout;
  std::map<uint64_t, std::pair<uint64_t, FileOffset>> model;
  for (uint64_t inode = 1; inode <= 12; ++inode) {
    const auto start = *rc::gen::inRange<uint64_t>(0, kAddresses);
    const Mapping mapping{start, start + *rc::gen::inRange<uint64_t>(1, 15), inode * 100, inode};
    RC_ASSERT(layout.Add(mapping));
    for (uint64_t at = mapping.start; at < mapping.end; ++at)
      model[at] = {inode, mapping.OffsetOf(at)};
  }
  for (uint64_t at = 0; at < 2 * kAddresses; ++at) {
    const Mapping* found = layout.Find(at);
    RC_ASSERT((found != nullptr) == model.contains(at));
    if (found != nullptr) RC_ASSERT(std::pair(found->inode, found->OffsetOf(at)) == model[at]);
  }
}

TEST(Maps, GivesExecutableMappingsWithTheirWholeNames) {
  const auto code = ParseMappedCode(
      "400000-401000 r--p 00000000 fe:00 12     /bin/a\n"
      "401000-402000 r-xp 00001000 fe:00 12     /my dir/a b (deleted)\n"
      "7f00-8000 rwxp 00000000 00:00 0 \n"
      "garbage\n9000-8000 r-xp 0 0:0 1 /backwards\n",
      1, 2);
  ASSERT_EQ(code.size(), 2);
  EXPECT_THAT(code[0],
              testing::FieldsAre(1, 2, 0x401000, 0x402000, 0x1000, 12, "/my dir/a b (deleted)"));
  EXPECT_THAT(code[1], testing::FieldsAre(1, 2, 0x7f00, 0x8000, 0, 0, ""));
}

TEST(Features, KnowTheKernelsThatDeadlock) {
  EXPECT_TRUE(HasUserReadDeadlock("6.1.25-37.47.amzn2023.x86_64", "#1 SMP"));
  EXPECT_TRUE(HasUserReadDeadlock("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1 (2023-05-08)"));
  EXPECT_TRUE(HasUserReadDeadlock("5.19.0-50-generic", "#50~22.04.1-Ubuntu SMP"));
  EXPECT_TRUE(HasUserReadDeadlock("6.2.0-39-generic", "Ubuntu 6.2.0-39.40-generic 6.2.16"));
  EXPECT_FALSE(HasUserReadDeadlock("6.1.0-10-amd64", "#1 SMP Debian 6.1.37-1 (2023-07-03)"));
  EXPECT_FALSE(HasUserReadDeadlock("5.14.0-427.13.1.el9_4.x86_64", "#1 SMP"));
  EXPECT_FALSE(HasUserReadDeadlock("5.15.0-100-generic", "#110-Ubuntu"));
  EXPECT_FALSE(HasUserReadDeadlock("6.12.0", ""));
}

}  // namespace
}  // namespace spind
