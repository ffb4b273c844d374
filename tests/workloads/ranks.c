// ranks CASE ROUNDS WORK: each round, every MPI rank works and then joins the others.
//   even      all have WORK seconds
//   late      the last rank has that, and the others a quarter of it
//   bulk      there is no work, but a large reduction
//   mismatch  the first rank calls another collective than the rest, and all hang
//   chatty    there is no work, and only barriers
// Each rank says how much CPU time it spent in those calls.
#include "truth.h"
// clang-format off
#include <mpi.h>
// clang-format on

enum { kBulk = 2 << 20 };

static double sent[kBulk], sums[kBulk];

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const double born = Now();
  int rank = 0, size = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const int early = strcmp(argv[1], "late") == 0 && rank != size - 1;
  const int bulk = strcmp(argv[1], "bulk") == 0;
  const int mismatch = strcmp(argv[1], "mismatch") == 0, chatty = strcmp(argv[1], "chatty") == 0;
  double waited = 0;
  for (int round = 0; round < atoi(argv[2]); ++round) {
    if (!chatty) Work(atof(argv[3]) / (early ? 4 : 1));
    const double before = CpuTime();
    if (mismatch ? rank == 0 : (round % 2 == 0 && !chatty) || bulk) {
      MPI_Allreduce(sent, sums, bulk ? kBulk : 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    } else {
      MPI_Barrier(MPI_COMM_WORLD);
    }
    waited += CpuTime() - before;
  }
  REPORT("\"rank\": %d, \"tid\": %d, \"life\": %f, \"sync\": %f", rank, gettid(), Now() - born,
         waited);
  return MPI_Finalize();
}
