// What a stack says about the kernel's work.
#pragma once

#include "lib/profile/landmarks.h"
#include "lib/profile/words.h"

namespace spind {

// The name of the system call that the thread is in, or else "". On the way in and out, only the C
// library's function tells, so the result may also be the name of any of its functions.
inline std::string_view SystemCallOf(const Frames& frames) {
  const v1::Frame* innermost = nullptr;
  for (const v1::Frame* frame : frames) {
    const std::string_view name = frame->name();
    if (KindOf(*frame) != FrameKind::kKernel) {
      if (name.find("syscall_cancel") == std::string_view::npos) innermost = frame;
    } else if (name.starts_with("__") && name.find("_sys_") != std::string_view::npos) {
      return name.substr(name.find("_sys_") + std::string_view("_sys_").size());
    }
  }
  if (innermost == nullptr || !FileName(innermost->library()).starts_with("libc.so")) return "";
  std::string_view name = innermost->name();
  for (const std::string_view prefix : {"__GI_", "__libc_", "__"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  return name;
}

inline bool InKernelFunction(const Frames& frames, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(frames, [&](const v1::Frame* frame) {
    return std::ranges::any_of(starts,
                               [&](auto start) { return frame->name().starts_with(start); }) &&
           KindOf(*frame) == FrameKind::kKernel;
  });
}

// Whether the thread is going to sleep on a futex, or waking a thread that sleeps on one.
inline bool HandsOver(const Frames& frames) {
  const std::string_view call = SystemCallOf(frames);
  return call.find("futex") != std::string_view::npos || call.starts_with("lll_lock_") ||
         call.starts_with("pthread_cond_") || call == "syscall";
}

}  // namespace spind
