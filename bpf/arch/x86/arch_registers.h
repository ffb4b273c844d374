// The registers that unwinding follows, by their DWARF numbers. Shared with the daemon.
#pragma once

#include "bpf/abi/abi.h"

// A tracepoint that fires in the interrupt that irq_work raises.
#define STACK_INTERRUPT "irq_work_entry"

ABI_BEGIN

enum {
  kRegisterBx = 3,
  kRegisterFp = 6,
  kRegisterSp = 7,
  kRegisters = 16,
  kRegisterReturn = 16,
};

// The callee-saved registers that real code uses as a frame's base. Rule.saved is in this order.
enum { kSavedFp, kSavedBx, kSavedRegisters };

// Where a signal frame keeps the interrupted state, from the trampoline's stack pointer.
enum { kSignalFp = 120, kSignalBx = 128, kSignalSp = 160, kSignalPc = 168 };

// A lazy PLT entry has pushed one word by the time it reaches this byte of its 16.
enum { kPltEntryMask = 15, kPltPushed = 11 };

// Leaf functions may keep data, saved registers included, this far below the stack pointer.
enum { kRedZoneBytes = 128 };

ABI_END
