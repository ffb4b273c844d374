// stacks CASE: stacks and waits of known shapes.
#include "truth.h"
// clang-format off
#include <alloca.h>
#include <signal.h>
// clang-format on

#define FRAME __attribute__((noipa)) static
#define NO_TAIL_CALL __asm__ volatile("")

static double scale = 1;

FRAME void Recurse(int depth) {
  depth > 0 ? Recurse(depth - 1) : Work(0.3 * scale);
  NO_TAIL_CALL;
}

FRAME void Handler(int number) {
  Work(0.3 * scale);
  NO_TAIL_CALL;
}

FRAME void Interrupted(void) {
  signal(SIGUSR1, Handler);
  raise(SIGUSR1);
  NO_TAIL_CALL;
}

FRAME void ReadClocks(void) {
  for (const double end = Now() + 0.3 * scale; Now() < end;) continue;
}

// Next to nothing happens outside the PLT's stub.
FRAME void CallThroughPlt(void) {
  for (const double end = Now() + 0.3 * scale; Now() < end;) {
    for (int i = 0; i < 10000; ++i) pthread_testcancel();
  }
}

// The compiler has to realign this frame, and keeps its base in memory.
FRAME void Realigned(int bytes) {
  __attribute__((aligned(64))) volatile char aligned[64];
  char untouched[40000];
  __asm__ volatile("" : : "r"(alloca(bytes)), "r"(untouched), "r"(aligned));
  Work(0.3 * scale);
  NO_TAIL_CALL;
}

static int requests[2], replies[2];
static double many_short, one_long;

static void Pass(int to, int from) {
  if (write(to, "x", 1) != 1 || read(from, &(char){0}, 1) != 1) abort();
}

// These two have frames of one size and make the same call, so only a whole stack tells them apart.
FRAME void ManyShortWaits(void) {
  const double before = Now() - CpuTime();
  for (int i = 0; i < 4000; ++i) Sleep(0.0002);
  many_short = Now() - CpuTime() - before;
}

FRAME void OneLongWait(void) {
  const double before = Now() - CpuTime();
  Sleep(0.7);
  one_long = Now() - CpuTime() - before;
}

FRAME void Prepare(void) {
  for (const double end = CpuTime() + 0.02 * scale; CpuTime() < end;) {
    for (volatile int i = 0; i < 50000; ++i) continue;
  }
}

FRAME void* Server(void* unused) {
  REPORT("\"server\": %d", gettid());
  while (read(requests[0], &(char){0}, 1) == 1) {
    Prepare();
    if (write(replies[1], "x", 1) != 1) abort();
  }
  return unused;
}

FRAME void AskServer(void) {
  for (int i = 0; i < 30; ++i) Pass(requests[1], replies[0]);
}

FRAME void StartServer(void) {
  if (pipe(requests) != 0 || pipe(replies) != 0) abort();
  Start(Server, NULL);
  NO_TAIL_CALL;
}

FRAME void* Hang(void* unused) {
  pause();
  return unused;
}

int main(int argc, char** argv) {
  const char* name = argc > 1 ? argv[1] : "";
  if (argc > 2) scale = atof(argv[2]);
  if (strcmp(name, "awkward") == 0) {
    Recurse(300);
    Interrupted();
    ReadClocks();
    CallThroughPlt();
    Realigned(argc);
  } else if (strcmp(name, "waits") == 0) {
    ManyShortWaits();
    OneLongWait();
    REPORT("\"many_short\": %f, \"one_long\": %f", many_short, one_long);
  } else if (strcmp(name, "server") == 0) {
    StartServer();
    AskServer();
  } else if (strcmp(name, "hang") == 0) {
    for (int i = 0; i < (int)scale; ++i) Start(Hang, NULL);
    AwaitGo();
  } else {
    Prepare();
  }
  return 0;
}
