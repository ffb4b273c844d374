// On some kernels, reading user memory in an interrupt can deadlock. docs/kernels.md has the rule.
#pragma once

#include <optional>
#include <string>

namespace spind {

// Why this kernel must not do it. Empty if it may.
std::string WhyUserReadsAreUnsafe();

// Whether an upstream kernel of this release has the fault. `build` is uname's version text or
// Ubuntu's version signature, where distributions give the upstream release.
bool HasUserReadDeadlock(std::string_view release, std::string_view build);

// Makes one such read outside an interrupt, where it is safe, and returns whether the kernel called
// `function` for it. Nothing if that cannot be seen, as without kprobes.
std::optional<bool> UserReadCalls(const char* function);

}  // namespace spind
