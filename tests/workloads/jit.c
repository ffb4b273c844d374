// jit none|perf-map|jitdump|debugger work|spin: runs code that it has written into memory, and
// names it in one of the ways that JITs do. The code has no frame pointer, and overwrites that
// register.
#include "truth.h"
// clang-format off
#include <elf.h>
#include <stdint.h>
#include <sys/mman.h>
// clang-format on

// clang-format off
// outer(count, flag) calls inner, which counts down; or else polls, until the flag is set.
static const unsigned char kCode[] = {
    0x55, 0x53, 0x48, 0x83, 0xec, 0x18,  // outer: push rbp; push rbx; sub rsp, 24
    0x31, 0xed,                          //   xor ebp, ebp
    0xe8, 0x13, 0, 0, 0,                 //   call inner
    0x48, 0x83, 0xc4, 0x18, 0x5b, 0x5d,  //   add rsp, 24; pop rbx; pop rbp
    0xc3,                                //   ret
    0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
    0x48, 0x0f, 0xaf, 0xc7,              // inner: imul rax, rdi
    0x48, 0xff, 0xcf, 0x75, 0xf7,        //   dec rdi; jnz inner
    0xf3, 0x90, 0x83, 0x3e, 0x00,        // poll: pause; cmp dword [rsi], 0
    0x74, 0xf9,                          //   je poll
    0xc3};                               //   ret
// clang-format on
enum { kInner = 32, kInnerBytes = sizeof(kCode) - kInner };
static const char kName[] = "compiled at run time";

struct Entry {
  struct Entry *next, *previous;
  const void* object;
  uint64_t bytes;
};
struct {
  uint32_t version, action;
  struct Entry *relevant, *first;
} __jit_debug_descriptor = {1};

// Like LLVM, we have a use for this. The daemon looks for the descriptor only in files that do.
void __register_frame(void*);
void (*volatile registers_frames)(void*) = __register_frame;

static void RegisterForDebuggers(const char* inner) {
  static struct {
    Elf64_Ehdr head;
    Elf64_Shdr sections[4];
    Elf64_Sym symbols[2];
    char names[1 + sizeof(kName)];
  } object = {.head = {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                       ET_REL,
                       EM_X86_64,
                       EV_CURRENT,
                       .e_shoff = sizeof(Elf64_Ehdr),
                       .e_ehsize = sizeof(Elf64_Ehdr),
                       .e_shentsize = sizeof(Elf64_Shdr),
                       .e_shnum = 4},
              .symbols = {{}, {1, ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 0, 1, 0, kInnerBytes}}};
  memcpy(object.names + 1, kName, sizeof(kName));
  object.sections[1] = (Elf64_Shdr){.sh_type = SHT_NOBITS, .sh_addr = (uint64_t)inner};
  object.sections[2] = (Elf64_Shdr){.sh_type = SHT_SYMTAB,
                                    .sh_offset = (char*)object.symbols - (char*)&object,
                                    .sh_size = sizeof(object.symbols),
                                    .sh_link = 3,
                                    .sh_entsize = sizeof(Elf64_Sym)};
  object.sections[3] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                    .sh_offset = object.names - (char*)&object,
                                    .sh_size = sizeof(object.names)};
  static struct Entry entry = {&entry, NULL, &object, sizeof(object)};  // a list with no end
  __jit_debug_descriptor.first = &entry;
}

static void WriteJitDump(const char* inner) {
  char path[64];
  snprintf(path, sizeof(path), "./jit-%d.dump", getpid());
  FILE* file = fopen(path, "w+");
  const uint32_t head[10] = {0x4a695444, 1, sizeof(head), EM_X86_64};
  const uint64_t load[7] = {(56 + sizeof(kName) + kInnerBytes) << 32,
                            0,
                            0,
                            (uint64_t)inner,
                            (uint64_t)inner,
                            kInnerBytes};
  fwrite(head, sizeof(head), 1, file);
  fwrite(load, sizeof(load), 1, file);
  fwrite(kName, sizeof(kName), 1, file);
  fwrite(inner, kInnerBytes, 1, file);
  fflush(file);
  mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0);
}

static void WritePerfMap(const char* inner) {
  char path[64];
  snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
  FILE* map = fopen(path, "w");
  fprintf(map, "%lx %x %s\n", (unsigned long)inner, kInnerBytes, kName);
  fclose(map);
}

static volatile int flag;

static void* SetFlagLater(void* unused) {
  Sleep(0.6);
  flag = 1;
  return unused;
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  char* page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(page, kCode, sizeof(kCode));
  if (strcmp(argv[1], "perf-map") == 0) WritePerfMap(page + kInner);
  if (strcmp(argv[1], "jitdump") == 0) WriteJitDump(page + kInner);
  if (strcmp(argv[1], "debugger") == 0) RegisterForDebuggers(page + kInner);
  mprotect(page, 4096, PROT_READ | PROT_EXEC);
  flag = strcmp(argv[2], "work") == 0;
  if (!flag) Start(SetFlagLater, NULL);
  const double start = CpuTime();
  for (const double end = Now() + 0.5; Now() < end;)
    ((void (*)(long, volatile int*))page)(1000000, &flag);
  REPORT("\"cpu\": %f, \"inner\": %lu", CpuTime() - start, (unsigned long)page + kInner);
  return 0;
}
