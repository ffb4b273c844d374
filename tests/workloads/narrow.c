// A 32-bit program with no C library. It works, sleeps for half a second, and exits with its
// result.

static void Call(int number, long first) {
  __asm__ volatile("int $0x80" : "+a"(number) : "b"(first), "c"(0) : "memory");
}

void _start(void) {
  enum { kExit = 1, kNanosleep = 162 };
  unsigned x = 1;
  for (int i = 0; i < 200000000; ++i) x = (x ^ x >> 7) * 1664525 + 1;
  Call(kNanosleep, (long)(long[]){0, 500000000});
  Call(kExit, 1 + x % 100);
}
