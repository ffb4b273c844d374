// Samples, their stacks, and the tables that let the kernel walk a stack by itself.
#pragma once

#include "arch_registers.h"
#include "bpf/abi/calls.h"
#include "bpf/abi/object.h"
#include "bpf/abi/python.h"

ABI_BEGIN

enum RuleKind {
  kRuleOffset,  // the frame's base is a register plus an offset
  kRuleLoad,    // the frame's base is stored at that address, as in a realigned frame
  kRulePlt,
  kRuleSignal,
  kRuleReturnInRegister,  // like kRuleOffset, with the return address in a register: vfork
  kRuleRoot,
};

// How to get from a frame to its caller's. A rule applies from `start` up to the next rule in the
// same page.
struct Rule {
  __u16 start;  // within the page
  __u8 kind;
  __u8 base_register : 4;
  __u8 return_register : 4;
  __s32 offset;
  __s16 saved[kSavedRegisters];  // offsets from the frame's base; 0 if the register is not saved
};
ABI_SIZE(Rule, 12);

#ifdef __cplusplus
// For code that nothing is known about.
inline constexpr Rule kFramePointerRule = {
    .kind = kRuleOffset, .base_register = kRegisterFp, .offset = 16, .saved = {-16, 0}};
#endif

enum {
  kRulePageShift = 12,
  kRulePageBytes = 1 << kRulePageShift,
  // Linux 5.15 limits a map's value to 4 MiB, so the rules are kept in several arenas. The rules of
  // one page are all in the same arena.
  kRulesPerArena = 1 << 17,
  kRuleArenas = 4,
  kMaxRules = kRuleArenas * kRulesPerArena,
  kMaxRulePages = 1 << 14,
  kMaxMappings = 128,
};

// A module is a mapped file or a piece of anonymous code. Offsets count from its start.
struct PageKey {
  __u32 module;
  __u32 page;
};
struct PageRules {
  __u32 first;
  __u32 count;
};

struct Mapping {
  __u64 start;
  __u64 end;
  __u32 module;
  __u32 offset;
};
ABI_SIZE(Mapping, 24);

// The mappings of one process that stacks have touched so far, sorted by address.
struct MappingTable {
  __u64 exec_id;  // the table is void once the process runs another program
  __u64 count;
  struct Mapping mappings[kMaxMappings];
};
ABI_SIZE(MappingTable, 16 + 24 * kMaxMappings);

struct Walk {
  __u64 pc;
  __u64 registers[kRegisters];
  __u32 known;        // a bit for each register
  __u32 interrupted;  // pc is where the thread was, not a return address
  // The thread's last probed call, and whether the walk has found that call still on the stack.
  __u64 call_return;
  __u64 call_sp;
  __u64 in_call;
};
ABI_SIZE(Walk, 40 + 8 * kRegisters);

enum WalkStatus { kWalkOn, kWalkRoot, kWalkBroken, kWalkMiss };

struct NativeFrame {
  __u32 module;
  __u32 offset : 31;
  __u32 is_return : 1;
  __u64 sp;
};
ABI_SIZE(NativeFrame, 16);

enum { kMaxKernelFrames = 48, kMaxNativeFrames = 384, kMaxPythonFrames = 320 };

// Frames run from the leaf to the root. A record ends after the last Python frame in use.
struct StackEvent {
  struct EventHeader header;
  __u64 hash;
  __u64 process_key;
  __u16 kernel_count;
  __u16 native_count;
  __u16 python_count;
  __u8 status;  // WalkStatus
  __u8 python_status;
  struct WaitObject object;
  __u64 kernel[kMaxKernelFrames];
  struct NativeFrame native[kMaxNativeFrames];
  struct PythonFrame python[kMaxPythonFrames];
};
ABI_SIZE(StackEvent, 40 + sizeof(struct WaitObject) + 8 * kMaxKernelFrames + 16 * kMaxNativeFrames +
                         24 * kMaxPythonFrames);

struct SampleKey {
  __u64 thread_key;
  __u64 stack;  // a hash that a StackEvent has announced; 0 if there is no stack
  __u64 waker;  // the thread that ended a block; 0 if none did
  // The probed call that the thread is in. Otherwise the latest call in its process, which the
  // thread may be helping with.
  struct Call call;
  __u32 uid;
  __u16 bucket;
  __u8 own_call;
  __u8 before_exec;  // the thread has not called exec since it was created
};
ABI_SIZE(SampleKey, 48);

// The time and the context that go with one stack.
struct Sample {
  struct SampleKey key;
  struct Call own_call;  // replaces key.call if the walk finds this call on the stack
  __u64 ns;
  __u64 runqueue_ns;  // time on the runqueue after a block, in addition to `ns`
  __u64 wait_id;      // the id under which the daemon expects this stack; 0 if it expects none
  __u64 provisional;  // the wait is still open, so its stack will be sent again when it ends
  // The thread was blocked from `began` to `woke`, and on a runqueue until `ended`. For a sample on
  // a CPU, all three are equal.
  __u64 began;
  __u64 woke;
  __u64 ended;
  __u64 period;  // every sample and wait at a multiple of this is sent; 0 if the path needs none
};
ABI_SIZE(Sample, 128);

struct SampleEvent {
  struct EventHeader header;
  struct Sample sample;
};
ABI_SIZE(SampleEvent, 144);

// A thread has waited again and again at one place, each time until a timeout, and now another
// thread has woken it. The header's time is that of the wake-up.
struct RetriesEvent {
  struct EventHeader header;
  __u64 thread_key;
  __u64 waker;
  __u64 began;
  __u64 period;  // as in Sample
  __u64 uid;
};
ABI_SIZE(RetriesEvent, 56);

// A sample whose stack did not fit in the ring. It carries only the thread's program counter.
struct LeafEvent {
  struct EventHeader header;
  struct Sample sample;
  __u64 process_key;
  __u64 exec_id;
  __u64 pc;
};
ABI_SIZE(LeafEvent, 168);

enum {
  kCaptureLanes = 8,       // how many of the daemon's threads can take stacks of open waits at once
  kMaxWantedWaits = 1024,  // in one lane
};

// Pages of any size are made of these, so a block can be read either wholly or not at all.
enum { kBlockBytes = 4096 };

// Memory of a waiting thread that the daemon reads for lent.bpf.c. It is in whole blocks.
struct LoanKey {
  __u64 address;
  __u32 bytes;
  __u32 pid;
  __u64 lane;
};
struct Loan {
  __u32 offset;  // in the lane's Lender.memory
  __u32 bytes;   // that could be read
};
enum { kMaxLoanRequests = 256, kMaxLoans = 1024, kLentBytes = 1 << 20 };
struct Lender {
  __u64 count;
  struct LoanKey requests[kMaxLoanRequests];
  char memory[kLentBytes];
};
ABI_SIZE(Lender, 8 + 24 * kMaxLoanRequests + kLentBytes);

struct SampleSum {
  __u64 ns;
  __u64 count;
};
ABI_SIZE(SampleSum, 16);

enum { kMaxShippedBytes = 128 << 10 };

// A walk that reached code for which the kernel has no rule. A copy of the rest of the thread's
// stack follows this struct.
struct UnfinishedStackEvent {
  struct StackEvent stack;
  struct Sample sample;
  struct Walk walk;
  __u64 exec_id;
  __u64 memory_address;
  __u64 memory_bytes;
};
ABI_SIZE(UnfinishedStackEvent,
         sizeof(struct StackEvent) + sizeof(struct Sample) + sizeof(struct Walk) + 24);

ABI_END
