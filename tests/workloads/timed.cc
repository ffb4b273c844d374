// timed CASE [COUNT [SECONDS]]: calls functions that are awkward to time, and times them itself.
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <string>

// Keeps a function apart, under its own name.
#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif

namespace {

double Now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

__attribute__((always_inline)) inline void Burn(double seconds) {
  for (const double end = Now() + seconds; Now() < end;) {
    double x = 1;
    for (int i = 0; i < 200; ++i) x = x * 0.999 + 0.5;
    __asm__ volatile("" : "+x"(x));
  }
}

std::jmp_buf landing;
volatile int sink = 0;

}  // namespace

namespace mesh {

struct Solver {
  // One call in the run sleeps too.
  APART static void Advance(double seconds, bool naps) {
    Burn(seconds);
    if (naps) usleep(100'000);
    sink = 1;
  }
};

}  // namespace mesh

APART void Recurse(int depth, double seconds) {
  Burn(seconds);
  if (depth > 1) Recurse(depth - 1, seconds);
  sink = depth;
}

APART void Finish(double seconds) { Burn(seconds); }
APART void EndsInAJump(double seconds) { Finish(seconds); }

// Each ends by jumping to the other.
APART int Pong(int left);
APART int Ping(int left) { return left <= 0 ? sink : Pong(left - 1); }
APART int Pong(int left) { return left <= 0 ? sink + 1 : Ping(left - 1); }

APART void Escape(int turn, double seconds) {
  Burn(seconds);
  if (turn % 4 == 1) throw int{turn};
  if (turn % 4 == 2) std::longjmp(landing, 1);
}

// Each case has an exit of its own, behind a table of jumps.
APART int Choose(int turn, int x) {
  switch (turn % 6) {
    case 0:
      return x + sink;
    case 1:
      return x * sink;
    case 2:
      return x - sink;
    case 3:
      return x ^ sink;
    case 4:
      return x << (sink & 1);
    default:
      return x | sink;
  }
}

namespace {

APART void CallOnce(const std::string& name, int turn, int count, double seconds) {
  if (name == "Advance") mesh::Solver::Advance(seconds * (1 + turn % 3), turn == count / 2);
  if (name == "Recurse") Recurse(5, seconds);
  if (name == "EndsInAJump") EndsInAJump(seconds);
  if (name == "Finish") Finish(seconds);
  if (name == "Pong") sink = Ping(5) & 1;
  if (name == "Choose") sink = Choose(turn, 3) & 1;
  if (name != "Escape" || setjmp(landing) != 0) return;
  try {
    Escape(turn, seconds);
  } catch (int thrown) {
    sink = thrown;
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::string name = argc > 1 ? argv[1] : "";
  const int count = argc > 2 ? atoi(argv[2]) : 100;
  const double seconds = argc > 3 ? atof(argv[3]) : 0.001;
  const double start = Now();
  double total = 0;
  double least = 1e9;
  double most = 0;
  for (int turn = 0; turn < count; ++turn) {
    const double before = Now();
    CallOnce(name, turn, count, seconds);
    const double took = Now() - before;
    total += took, least = std::min(least, took), most = std::max(most, took);
    // These calls share an exit with the timed ones, and must not count.
    if (name == "EndsInAJump") CallOnce("Finish", turn, count, seconds);
  }
  printf(R"({"seconds": %f, "min_s": %.9f, "max_s": %f, "wall": %f})"
         "\n",
         total, least, most, Now() - start);
}
