// lives CASE [NUMBER]: the awkward ways in which processes and threads begin and end. The number is
// a count, or for cases that take a set time, how many times longer they take.
#include "truth.h"
// clang-format off
#include <fcntl.h>
#include <linux/sched.h>
#include <linux/userfaultfd.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
// clang-format on

static double stretch = 1;

static int Brief(int count) {
  for (int i = 0; i < count; ++i) {
    const pid_t child = fork();
    if (child == 0) _exit(0);
    waitpid(child, NULL, 0);
    REPORT("\"pid\": %d", child);
  }
  return 0;
}

static void* Nothing(void* unused) { return unused; }

// `count` processes, four at a time, and then a tenth as many threads.
static int Swarm(int count) {
  for (int i = 0; i < count; i += 4) {
    int gate[2];
    if (pipe(gate) != 0) return 1;
    for (int j = 0; j < 4; ++j) {
      if (fork() == 0) close(gate[1]), _exit(read(gate[0], &j, 1) == 0 && j == 3);
    }
    close(gate[0]), close(gate[1]);
    while (wait(NULL) > 0) continue;
  }
  for (int i = 0; i < count / 10; ++i) pthread_join(Start(Nothing, NULL), NULL);
  return 0;
}

// Two processes in turn with one pid. The first works, and the second sleeps.
static int ReusedId(void) {
  pid_t id = 0;
  for (int turn = 0; turn < 2; ++turn) {
    struct clone_args arguments = {
        .exit_signal = SIGCHLD, .set_tid = turn ? (__u64)&id : 0, .set_tid_size = turn};
    const long child = syscall(SYS_clone3, &arguments, sizeof(arguments));
    if (child < 0) return 1;
    if (child == 0) {
      (turn == 0 ? Work : Sleep)(0.3 * stretch);
      _exit(0);
    }
    waitpid(id = (pid_t)child, NULL, 0);
  }
  REPORT("\"pid\": %d", id);
  return 0;
}

static void* Exec(void* unused) {
  const double from = Now();
  Work(0.2 * stretch);
  REPORT("\"waited\": %f", Now() - from);
  char seconds[32];
  snprintf(seconds, sizeof(seconds), "%g", 0.3 * stretch);
  execl("/bin/sleep", "sleep", seconds, NULL);
  return unused;
}

static void* Outlive(void* unused) {
  Work(0.4);
  return unused;
}

static int Stopped(void) {
  const pid_t child = fork();
  if (child == 0) {
    Sleep(1.2 * stretch);
    _exit(0);
  }
  Sleep(0.2 * stretch);
  kill(child, SIGSTOP);
  const double from = Now();
  Sleep(0.5 * stretch);
  kill(child, SIGCONT);
  REPORT("\"pid\": %d, \"stopped\": %f", child, Now() - from);
  waitpid(child, NULL, 0);
  return 0;
}

static void* Touch(void* page) {
  const double from = Now();
  *(volatile char*)page = 1;
  REPORT("\"tid\": %d, \"waited\": %f", gettid(), Now() - from);
  return NULL;
}

static int SlowFault(void) {
  const int handler = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
  void* page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  struct uffdio_register area = {{(__u64)page, 4096}, UFFDIO_REGISTER_MODE_MISSING};
  if (ioctl(handler, UFFDIO_API, &(struct uffdio_api){UFFD_API}) != 0 ||
      ioctl(handler, UFFDIO_REGISTER, &area) != 0) {
    return 1;
  }
  const pthread_t toucher = Start(Touch, page);
  Sleep(0.5);
  close(handler);
  return pthread_join(toucher, NULL);
}

static int Disk(const char* path) {
  const int file = open(path, O_WRONLY | O_CREAT | O_SYNC, 0600);
  static char block[4096];
  const double from = Now();
  while (Now() < from + 0.5) {
    if (write(file, block, sizeof(block)) < 0) return 1;
  }
  REPORT("\"tid\": %d, \"waited\": %f", gettid(), Now() - from - CpuTime() - RunqueueTime());
  return 0;
}

int main(int argc, char** argv) {
  const char* name = argc > 1 ? argv[1] : "";
  if (argc > 2) stretch = atof(argv[2]);
  if (strcmp(name, "brief") == 0) return Brief(atoi(argv[2]));
  if (strcmp(name, "swarm") == 0) return Swarm(atoi(argv[2]));
  if (strcmp(name, "reused-id") == 0) return ReusedId();
  if (strcmp(name, "stopped") == 0) return Stopped();
  if (strcmp(name, "slow-fault") == 0) return SlowFault();
  if (strcmp(name, "disk") == 0) return Disk(argv[2]);
  if (strcmp(name, "exec-from-thread") == 0) return pthread_join(Start(Exec, NULL), NULL);
  if (strcmp(name, "leader-exits") != 0) return 2;
  Start(Outlive, NULL);
  pthread_exit(NULL);
}
