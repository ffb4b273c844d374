// Linked into both programs in a build with sanitizers. Readers have no environment to take options
// from, and no standard error to report to.

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

const char* __asan_default_options() {
  return "log_path=" REPORTS "/asan:verify_asan_link_order=0";
}
const char* __ubsan_default_options() { return "log_path=" REPORTS "/ubsan:print_stacktrace=1"; }
// Debian's gRPC is not instrumented, so the locks that order its own memory are not seen.
const char* __tsan_default_options() {
  return "log_path=" REPORTS "/tsan:ignore_noninstrumented_modules=1";
}
// gRPC's timers call our own copy of an inline function of Abseil's, under one of those locks.
const char* __tsan_default_suppressions() {
  return "race:PosixEventEngine::Cancel\nrace:PosixEventEngine::RunAfterInternal\n";
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
