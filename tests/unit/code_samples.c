// Loops and prologues with no CFI, written out so that no compiler can change them. A test looks at
// the function's label `NAME_at`.
#define SAMPLE(name, before, after)                                                         \
  __asm__(".text; .intel_syntax noprefix; .globl " #name ", " #name                         \
          "_at"                                                                             \
          "; .type " #name ", @function; .type " #name "_at, @function\n" #name ": " before \
          "\n" #name "_at: " after "; ret; .att_syntax")

SAMPLE(poll_bare, "1: mov eax, [rdi]", "test eax, eax; jz 1b");
SAMPLE(poll_pause_counted, "1: pause", "inc rcx; cmp rcx, rsi; je 2f; cmp [rdi], edx; je 1b; 2:");
SAMPLE(poll_nops, "1: nop; nop; nop",
       "nop; nop; nop; nop; nop; inc rcx; cmp qword ptr [rdi], 0; je 1b");
SAMPLE(poll_nops_in_list_walk, "1: nop; nop; nop; nop; nop; nop; nop; nop; 2: mov rax, [rsi + 16]",
       "test rax, rax; jne 1b; mov rsi, [rsi]; test rsi, rsi; jne 2b");
SAMPLE(poll_timed_nops, "1: nop; nop; nop; nop", "rdtsc; sub eax, esi; cmp eax, ecx; jb 1b");
SAMPLE(poll_timed_bare, "1: rdtsc", "shl rdx, 32; or rax, rdx; cmp rax, rdi; jb 1b");
SAMPLE(poll_through_pointer, "1: mov rax, [rdi]", "mov eax, [rax + 8]; cmp eax, esi; jne 1b");
SAMPLE(poll_stack_flag, "1:", "cmp dword ptr [rsp + 12], 0; je 1b");
SAMPLE(poll_spilled, "1: mov eax, [rdi]; mov [rbp - 4], eax", "cmp dword ptr [rbp - 4], 0; je 1b");
SAMPLE(poll_lock, "1: pause; mov eax, 1; xchg [rdi], eax", "test eax, eax; jnz 1b");
SAMPLE(poll_inline_yield, "1: mov eax, 24; syscall", "cmp dword ptr [rdi], 0; je 1b");
SAMPLE(poll_return_yield, "1: call sched_yield@PLT", "cmp dword ptr [rbx], 0; je 1b");
SAMPLE(poll_return_got, "1: call [rip + sched_yield@GOTPCREL]", "cmp dword ptr [rbx], 0; je 1b");
SAMPLE(poll_return_wrapper, "jmp 1f; 2: pause; ret; 1: call 2b", "cmp dword ptr [rbx], 0; je 1b");

SAMPLE(work_registers, "1: imul rax, rax, 3", "dec rcx; jnz 1b");
SAMPLE(work_until_flag, "1: lea rax, [rax + rax * 2 + 1]", "cmp dword ptr [rdi], 0; je 1b");
SAMPLE(work_two_turn_carry, "1: mov rcx, rax; mov rax, rdx",
       "lea rdx, [rcx + 1]; cmp dword ptr [rdi], 0; je 1b");
SAMPLE(work_scan, "1: inc rdi", "cmp byte ptr [rdi], 0; jne 1b");
SAMPLE(work_chase, "1: mov rdi, [rdi]", "test rdi, rdi; jnz 1b");
SAMPLE(work_store, "1: pause; mov [rsi], eax", "cmp dword ptr [rdi], 0; je 1b");
SAMPLE(work_float, "1: pause; addsd xmm0, xmm1", "cmp dword ptr [rdi], 0; je 1b");
SAMPLE(work_stack_counter, "1: add dword ptr [rbp - 4], 1", "cmp dword ptr [rdi], 0; je 1b");
SAMPLE(work_retry, "1: mov rax, [rdi]; lea rdx, [rax + 1]; lock cmpxchg [rdi], rdx", "jne 1b");
SAMPLE(work_padding, "1: add rax, rcx; nop dword ptr [rax]; nop; nop dword ptr [rax]; nop",
       "dec rcx; jnz 1b");
SAMPLE(work_inside_polling, "1: pause; mov ecx, 1000; 2: imul rax, rcx",
       "dec ecx; jnz 2b; cmp [rdi], ecx; je 1b");
SAMPLE(work_other_syscall, "1: mov eax, 39; syscall", "cmp dword ptr [rdi], 0; je 1b");
SAMPLE(work_return_call, "1: pause; call getpid@PLT", "cmp dword ptr [rbx], 0; je 1b");
SAMPLE(work_return_timed_helper,
       "jmp 1f; 2: rdtsc; imul r8, r8; cmp eax, edi; jb 2b; ret; 1: call 2b",
       "cmp dword ptr [rbx], 0; je 1b");
SAMPLE(work_straight, "pause", "mov eax, [rdi]");

SAMPLE(frame_pushes, "push r12; push rbx; sub rsp, 24", "add rsp, 24; pop rbx; pop r12");
SAMPLE(
    frame_realigned,
    "sub rsp, 96; mov [rsp], rbx; mov [rsp + 8], rbp; mov rbx, rsp; sub rsp, 4096; and rsp, -4096",
    "mov rsp, rbx; mov rbx, [rsp]; add rsp, 96");
SAMPLE(frame_after_early_return, "push rbp; test edi, edi; jnz 1f; pop rbp; ret; 1:", "pop rbp");
