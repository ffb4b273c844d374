
#include "daemon/collect/features.h"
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

}  // namespace
}  // namespace spind
