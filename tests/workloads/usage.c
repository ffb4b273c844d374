// usage CMD...: runs a command, and prints what getrusage says of it.
#include "truth.h"
// clang-format off
#include <sys/resource.h>
#include <sys/wait.h>
// clang-format on

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  const pid_t child = fork();
  if (child == 0) execvp(argv[1], argv + 1), _exit(127);
  int status = 0;
  struct rusage used;
  wait4(child, &status, 0, &used);
  REPORT(
      "\"pid\": %d, \"user_s\": %f, \"system_s\": %f, \"minor_faults\": %ld, \"major_faults\": "
      "%ld, "
      "\"voluntary_switches\": %ld, \"involuntary_switches\": %ld, \"blocks_read\": %ld, "
      "\"blocks_written\": %ld, \"peak_memory_bytes\": %ld",
      child, used.ru_utime.tv_sec + used.ru_utime.tv_usec * 1e-6,
      used.ru_stime.tv_sec + used.ru_stime.tv_usec * 1e-6, used.ru_minflt, used.ru_majflt,
      used.ru_nvcsw, used.ru_nivcsw, used.ru_inblock, used.ru_oublock, used.ru_maxrss * 1024);
  return status != 0;
}
