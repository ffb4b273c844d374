#pragma once

#include <sys/types.h>

#include "daemon/base/types.h"

namespace spind {

// Zero if the process has gone.
Nanos CpuTimeOf(pid_t pid);

// Whether the process's first thread is on a CPU, or waiting for one.
bool IsRunnable(pid_t pid);

}  // namespace spind
