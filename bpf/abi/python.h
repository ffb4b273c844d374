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
  kThreadFrame,  // in 3.11 and 3.12, this leads to a C frame, which points to the Python frame
  kFramePrevious,
  kFrameCode,
  kFrameInstruction,
  kFrameOwner,  // in 3.11, whether it is an entry frame
  kCodeFile,
  kCodeName,
  kCodeLines,
  kCodeFirstLine,
  kCodeInstructions,
  kAsciiHeader,  // not an offset: the size of an ASCII string's header
  // A free-threaded build gives each thread a copy of the instructions. These say which copy a
  // frame runs, and where the copies are. Both are 0 in other builds.
  kFrameCopy,
  kCodeCopies,
  kPythonFields,
};

struct PythonRuntime {
  __u64 address;  // of _PyRuntime
  __u32 minor;
  __u32 free_threaded;
  __u32 offsets[kPythonFields];
};
ABI_SIZE(PythonRuntime, 16 + 4 * kPythonFields);

// When C code calls the interpreter, the first Python frame that runs is an entry frame.
// kEntrySomewhere marks an entry frame whose place on the native stack is not known.
enum { kEntrySomewhere = 1 };

struct PythonFrame {
  __u64 code;         // a fingerprint that a CodeEvent has announced; 0 if it could not be read
  __u64 entry;        // 0, kEntrySomewhere, or an address within that call's native frame
  __s64 instruction;  // in bytes
};
ABI_SIZE(PythonFrame, 24);

enum { kMaxTextBytes = 512, kShortLineTable = 1 << 10, kMaxLineTable = 63 << 10 };

struct PythonText {
  __u32 width;  // bytes per character
  __u32 bytes;
  char data[kMaxTextBytes];
};

// A Python code object. We copy it the first time that we see it, because the interpreter may free
// it a moment later. The line table follows this struct.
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
