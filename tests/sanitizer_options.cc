// Linked into both programs in a build with sanitizers. Readers have no environment to take options
// from, and no standard error to report to.

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

const char* __asan_default_options() { return "log_path=" REPORTS "/asan"; }
const char* __ubsan_default_options() { return "log_path=" REPORTS "/ubsan:print_stacktrace=1"; }
const char* __tsan_default_options() { return "log_path=" REPORTS "/tsan"; }

// Debian's gRPC is not instrumented, so the locks that order its own memory are not seen.
const char* __tsan_default_suppressions() {
  return "called_from_lib:libgrpc.so\n"
         "called_from_lib:libgpr.so\n";
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
