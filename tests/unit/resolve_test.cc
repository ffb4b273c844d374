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

}  // namespace
}  // namespace spind
