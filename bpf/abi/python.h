// Python frames, and what is needed to find and name them.
#pragma once

#include "bpf/abi/abi.h"

ABI_BEGIN

// Offsets within CPython's structs.
enum PythonField {
  kRuntimeInterpreters,
  kInterpreterNext,
  kInterpreterThreads,
  kThreadNext,
  kThreadId,
  kThreadFrame,  // in 3.11 and 3.12, the C frame that points to it
  kFramePrevious,
  kFrameCode,
  kFrameInstruction,
  kFrameOwner,  // in 3.11, whether it is an entry frame
  kCodeFile,
  kCodeName,
  kCodeLines,
  kCodeFirstLine,
  kCodeInstructions,
  kAsciiHeader,  // a size
  kPythonFields,
};

struct PythonRuntime {
  __u64 address;  // of _PyRuntime
  __u64 minor;
  __u32 offsets[kPythonFields];
};
ABI_SIZE(PythonRuntime, 16 + 4 * kPythonFields);

// A call of the interpreter from C runs one entry frame, and any number of frames above it.
enum { kEntrySomewhere = 1 };

struct PythonFrame {
  __u64 code;         // a fingerprint that a CodeEvent has announced; 0 if it could not be read
  __u64 entry;        // 0, kEntrySomewhere, or an address within that call's native frame
  __s64 instruction;  // in bytes
};
ABI_SIZE(PythonFrame, 24);

enum { kMaxTextBytes = 512, kShortLineTable = 1 << 10, kMaxLineTable = 63 << 10 };

struct PythonText {
  __u32 width;  // bytes a character
  __u32 bytes;
  char data[kMaxTextBytes];
};

// A code object, copied the first time that it is seen: it may be freed a moment later. The line
// table follows.
struct CodeEvent {
  struct EventHeader header;
  __u64 code;
  __u32 minor;
  __u32 first_line;
  __u64 line_table_bytes;
  struct PythonText name;
  struct PythonText file;
};
ABI_SIZE(CodeEvent, 56 + 2 * kMaxTextBytes);

ABI_END
