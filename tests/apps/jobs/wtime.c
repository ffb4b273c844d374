// Preloaded, it times an application's MPI calls with MPI_Wtime, as an instrumenting profiler
// would.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

double PMPI_Wtime(void);

static double seconds;
static int depth;

// No routine here has more arguments than this, and all of them fit in a register.
#define PARAMETERS \
  long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, long l

#define TIMED(name)                                              \
  int PMPI_##name(PARAMETERS) {                                  \
    static int (*real)(PARAMETERS);                              \
    if (!real) real = dlsym(RTLD_NEXT, "PMPI_" #name);           \
    const double before = depth++ == 0 ? PMPI_Wtime() : 0;       \
    const int result = real(a, b, c, d, e, f, g, h, i, j, k, l); \
    if (--depth == 0) seconds += PMPI_Wtime() - before;          \
    return result;                                               \
  }                                                              \
  int MPI_##name(PARAMETERS) __attribute__((alias("PMPI_" #name)));

// clang-format off
TIMED(Send) TIMED(Ssend) TIMED(Isend) TIMED(Issend) TIMED(Recv) TIMED(Irecv) TIMED(Sendrecv)
TIMED(Wait) TIMED(Waitall) TIMED(Waitany) TIMED(Test) TIMED(Testany) TIMED(Probe) TIMED(Iprobe)
TIMED(Barrier) TIMED(Bcast) TIMED(Reduce) TIMED(Allreduce) TIMED(Gather) TIMED(Gatherv)
TIMED(Allgather) TIMED(Allgatherv) TIMED(Alltoall) TIMED(Alltoallv) TIMED(Comm_split) TIMED(Comm_dup)
    // clang-format on

    __attribute__((destructor)) static void Report(void) {
  if (seconds > 0) printf("\n{\"mpi\": %f}\n", seconds);
}
