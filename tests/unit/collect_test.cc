
#include "daemon/collect/host.h"
#include "daemon/collect/user_read_guard.h"
#include "tests/unit/support.h"

namespace spind {
namespace {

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

// test_kernels.py runs this on a kernel that has both kprobes and the fix.
TEST(UserReads, AreSeenToTakeNoVmapLock) {
  const std::optional<bool> copies = UserReadCalls("copy_from_user_nofault");
  if (!copies) GTEST_SKIP() << "it needs root, and a kernel with kprobes";
  EXPECT_TRUE(*copies);
  EXPECT_EQ(UserReadCalls("find_vmap_area"), false);
}

TEST(Refusals, NameOnlyACauseThatFitsTheError) {
  const auto said = [](int error, const Restrictions& restrictions) {
    return MessageOf(ExplainRefusal("refused", error, restrictions));
  };
  EXPECT_THAT(said(EACCES, {true, 65536}), testing::HasSubstr("SELinux"));
  EXPECT_THAT(said(EPERM, {true, 65536}), testing::HasSubstr("64 KB of memory may be locked"));
  for (const int error : {EACCES, EPERM, EINVAL})
    EXPECT_THAT(said(error, {}), testing::HasSubstr("--verbose"));
}

}  // namespace
}  // namespace spind
