// ranks CASE ROUNDS WORK: each round, every MPI rank works and then joins the others.
//   even      all have WORK seconds
//   late      the last rank has that, and the others a quarter of it
//   turns     one rank after another has that, and the others a quarter of it
//   halves    the last rank is late for half of the rounds, and then the first
//   sleeps    the last rank sleeps for that long, and the others have no work
//   bulk      there is no work, but a large reduction
//   tiny      there is next to no work, and a reduction of one number
//   mismatch  the first rank calls another collective than the rest, and all hang
//   chatty    there is no work, and only barriers
//   threads   as in `even`, with two threads of which one does half as much
//   each      as in `late`, but the ranks meet in a different kind of routine each round
// Each rank says how much time, and how much CPU time, it spent in those calls.
#include "truth.h"
// clang-format off
#include <mpi.h>
#include <omp.h>
// clang-format on

enum { kBulk = 2 << 20, kKinds = 6 };

static double sent[kBulk], sums[kBulk];
static const char* kind;
static int rank, size;

static int Is(const char* name) { return strcmp(kind, name) == 0; }

__attribute__((noipa)) static void Step(int round, int rounds, double seconds) {
  const int last = size - 1;
  const int late = Is("turns") ? round % size : Is("halves") && 2 * round >= rounds ? 0 : last;
  if (Is("sleeps")) return Sleep(rank == last ? seconds : 0);
  if (Is("tiny")) {
    for (int i = 0; i < 60; ++i) ((volatile double*)sent)[0] += 1;
  } else if (Is("threads")) {
#pragma omp parallel num_threads(2)
    Work(seconds / (1 + omp_get_thread_num()));
  } else if (!Is("chatty")) {
    const int uneven = Is("late") || Is("turns") || Is("halves") || Is("each");
    Work(seconds / (uneven && rank != late ? 4 : 1));
  }
}

// Returns the routine in which the early ranks waited.
__attribute__((noipa)) static const char* MeetInTurn(int round, MPI_Win window, MPI_File file) {
  MPI_Request request;
  MPI_Comm copy;
  switch (round % kKinds) {
    case 0:
      MPI_Win_fence(0, window);
      return "MPI_Win_fence";
    case 1:
      MPI_File_set_size(file, round);
      return "MPI_File_set_size";
    case 2:
      MPI_Comm_split(MPI_COMM_WORLD, 0, rank, &copy);
      MPI_Comm_free(&copy);
      return "MPI_Comm_split";
    case 3:
      MPI_Ibarrier(MPI_COMM_WORLD, &request);
      for (int done = 0; !done;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
      return "MPI_Test";
    case 4: {
      MPI_Status status;
      MPI_Ibarrier(MPI_COMM_WORLD, &request);
      MPI_Waitall(1, &request, &status);
      return "MPI_Waitall";
    }
    default:
      MPI_Allgather(sent, 1, MPI_DOUBLE, sums, 1, MPI_DOUBLE, MPI_COMM_WORLD);
      return "MPI_Allgather";
  }
}

static void MeetInEach(int rounds, double seconds) {
  MPI_Win window;
  MPI_File file;
  void* memory = NULL;
  MPI_Win_allocate(64, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
  MPI_File_open(MPI_COMM_WORLD, "ranks.out",
                MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
  for (int round = 0; round < rounds; ++round) {
    Step(round, rounds, seconds);
    const double before = MPI_Wtime();
    const char* routine = MeetInTurn(round, window, file);
    REPORT("\"routine\": \"%s\", \"seconds\": %f", routine, MPI_Wtime() - before);
  }
  MPI_File_close(&file);
  MPI_Win_free(&window);
  Step(0, rounds, seconds);
  const double before = Now();
  MPI_Finalize();
  REPORT("\"routine\": \"MPI_Finalize\", \"seconds\": %f", Now() - before);
}

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const double born = Now(), seconds = atof(argv[3]);
  const int rounds = atoi(argv[2]);
  kind = argv[1];
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (Is("each")) return MeetInEach(rounds, seconds), 0;
  const int bulk = Is("bulk"), tiny = Is("tiny"), mismatch = Is("mismatch"), chatty = Is("chatty");
  const double began = Now();
  double waited = 0, in_mpi = 0;
  for (int round = 0; round < rounds; ++round) {
    Step(round, rounds, seconds);
    const double cpu = tiny ? 0 : CpuTime(), before = tiny ? 0 : MPI_Wtime();
    if (mismatch ? rank == 0 : (round % 2 == 0 && !chatty) || bulk || tiny) {
      MPI_Allreduce(sent, sums, bulk ? kBulk : 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    } else {
      MPI_Barrier(MPI_COMM_WORLD);
    }
    if (!tiny) in_mpi += MPI_Wtime() - before, waited += CpuTime() - cpu;
  }
  REPORT("\"rank\": %d, \"tid\": %d, \"life\": %f, \"run\": %f, \"sync\": %f, \"mpi\": %f", rank,
         gettid(), Now() - born, Now() - began, waited, in_mpi);
  return MPI_Finalize();
}
