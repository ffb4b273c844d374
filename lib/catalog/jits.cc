#include "lib/catalog/jits.h"

#include <array>

namespace spind {

std::string_view SettingOfJitIn(std::string_view file_name) {
  struct Jit {
    std::string_view file_start;
    std::string_view setting;
  };
  constexpr std::array kJits = {
      Jit{"libjulia", "ENABLE_JITPROFILING=1"},
      Jit{"libdnnl", "ONEDNN_JIT_PROFILE=2"},
      Jit{"libtorch_cpu", "ONEDNN_JIT_PROFILE=2"},
      Jit{"libllvmlite", "NUMBA_ENABLE_PROFILING=1"},
      Jit{"libjvm", "`jcmd PID Compiler.perfmap` before the recording"},
      Jit{"libnode", "NODE_OPTIONS=--perf-basic-prof"},
      Jit{"node", "NODE_OPTIONS=--perf-basic-prof"},
  };
  for (const Jit& jit : kJits) {
    if (file_name.starts_with(jit.file_start)) return jit.setting;
  }
  return "";
}

}  // namespace spind
