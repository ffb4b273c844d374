// escapes throw|jump|seccomp: calls dgemm, and prints what came of it. The first two leave every
// other call through BLAS's error handler. The last kills itself on nearly any system call.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <string>

extern "C" void dgemm_(const char*, const char*, const int*, const int*, const int*, const double*,
                       const double*, const int*, const double*, const int*, const double*, double*,
                       const int*);

namespace {

std::string way;
std::jmp_buf landing;
int escapes = 0;
std::array<double, 64> a;
std::array<double, 64> c;

void Confine() {
  const auto allow = [](unsigned call, uint8_t skip) {
    return sock_filter BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, skip, 0);
  };
  std::array filter = {sock_filter BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                       allow(SYS_write, 3),
                       allow(SYS_clock_nanosleep, 2),
                       allow(SYS_exit_group, 1),
                       sock_filter BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                       sock_filter BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{filter.size(), filter.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
    abort();
  }
}

void Multiply(bool valid) {
  const int size = 8;
  const double one = 1;
  if (setjmp(landing) != 0) return;
  try {
    dgemm_(valid ? "N" : "?", "N", &size, &size, &size, &one, a.data(), &size, a.data(), &size,
           &one, c.data(), &size);
  } catch (int) {
    return;
  }
}

}  // namespace

extern "C" void xerbla_(const char* /*routine*/, const int* argument) {
  ++escapes;
  if (way == "jump") std::longjmp(landing, 1);
  throw int{*argument};
}

int main(int argc, char** argv) {
  way = argc > 1 ? argv[1] : "";
  usleep(static_cast<int>(1e6 * atof(getenv("SETTLE") != nullptr ? getenv("SETTLE") : "0.3")));
  a.fill(0.5);
  Multiply(true);
  if (way == "seccomp") Confine();
  for (int i = 1; i < 300; ++i) {
    Multiply(i % 2 == 0 || way == "seccomp");
    usleep(1000);
  }
  std::array<char, 64> text{};
  const int bytes = snprintf(text.data(), text.size(), "%d escapes, sum %g\n", escapes, c[63]);
  _exit(write(STDOUT_FILENO, text.data(), bytes) == bytes ? 0 : 1);
}
