// states SECONDS: threads that each spend that long in one known way, and say what they measured.
#include "truth.h"
// clang-format off
#include <poll.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/wait.h>
// clang-format on

static double seconds;
static int pipe_ends[2];
static int socket_ends[2];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void Nap(void) { Sleep(seconds); }
static void PollNothing(void) { poll(NULL, 0, (int)(seconds * 1000)); }
static void Lock(void) { pthread_mutex_lock(&lock); }

static void ReadPipe(void) {
  if (read(pipe_ends[0], &(char){0}, 1) != 1) abort();
}

static void ReadSocket(void) {
  if (recv(socket_ends[0], &(char){0}, 1, 0) != 1) abort();
}

static void AwaitChild(void) {
  const pid_t child = fork();
  if (child == 0) {
    Sleep(seconds);
    _exit(0);
  }
  waitpid(child, NULL, 0);
}

// Two of these share one CPU, so each waits on its runqueue half the time.
static void Compete(void) {
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof(cpus), &cpus);
  int first = 0;
  while (!CPU_ISSET(first, &cpus)) ++first;
  CPU_ZERO(&cpus);
  CPU_SET(first, &cpus);
  sched_setaffinity(0, sizeof(cpus), &cpus);
  Work(seconds / 2);
}

static struct Role {
  const char* name;
  void (*run)(void);
  int tid;
  double started, ending, cpu, runqueue;
} roles[] = {{"sleep", Nap},       {"sleep", PollNothing}, {"lock", Lock},    {"pipe", ReadPipe},
             {"pipe", ReadSocket}, {"child", AwaitChild},  {"work", Compete}, {"work", Compete}};
enum { kRoles = sizeof(roles) / sizeof(roles[0]) };

static void* Play(void* argument) {
  struct Role* role = argument;
  role->started = Now() - RunqueueTime();
  role->tid = gettid();
  role->run();
  role->runqueue = RunqueueTime();
  role->cpu = CpuTime();
  role->ending = Now();
  return NULL;
}

int main(int argc, char** argv) {
  if (argc != 2 || pipe(pipe_ends) != 0 || socketpair(AF_UNIX, SOCK_STREAM, 0, socket_ends) != 0)
    return 2;
  seconds = atof(argv[1]);
  pthread_mutex_lock(&lock);
  pthread_t threads[kRoles];
  for (int i = 0; i < kRoles; ++i) threads[i] = Start(Play, &roles[i]);
  Sleep(seconds);
  pthread_mutex_unlock(&lock);
  if (write(pipe_ends[1], "x", 1) != 1 || write(socket_ends[1], "x", 1) != 1) return 1;
  for (int i = 0; i < kRoles; ++i) pthread_join(threads[i], NULL);
  for (const struct Role* role = roles; role < roles + kRoles; ++role) {
    REPORT("\"tid\": %d, \"role\": \"%s\", \"life\": %f, \"cpu\": %f, \"runqueue\": %f", role->tid,
           role->name, role->ending - role->started, role->cpu, role->runqueue);
  }
  return 0;
}
