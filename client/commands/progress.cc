#include "client/commands/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <condition_variable>

namespace spinctl {

Progress::Progress(std::string work, double total_s) {
  // A job in the background must not write over the prompt.
  if (tcgetpgrp(STDERR_FILENO) != getpgrp()) return;
  thread_ = std::jthread([work = std::move(work), total_s](const std::stop_token& done) {
    constexpr auto kStep = std::chrono::milliseconds(500);
    const auto start = std::chrono::steady_clock::now();
    std::mutex mutex;
    std::condition_variable_any never;
    size_t width = 0;
    for (std::unique_lock lock(mutex);
         !never.wait_for(lock, done, kStep, [&] { return done.stop_requested(); });) {
      const std::chrono::duration<double> passed = std::chrono::steady_clock::now() - start;
      const std::string line = fmt::format("spinctl: {}, {:.0f} s{}", work, passed.count(),
                                           total_s > 0 ? fmt::format(" of {:.0f}", total_s) : "");
      width = line.size();
      std::fprintf(stderr, "\r%s", line.c_str());
    }
    if (width > 0) std::fprintf(stderr, "\r%*s\r", static_cast<int>(width) + 2, "");
  });
}

}  // namespace spinctl
