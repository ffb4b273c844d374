// Walks a thread's Python frames. The interpreter's memory may hold anything: a bad pointer ends
// the walk, and every loop has a bound.
#pragma once

#include "bpf/walker.h"

enum { kMaxThreadStates = 1024, kFrameOwnedByC = 3, kReferenceTags = 3 };

// The same in every supported version. A free-threaded build has more before it: see Body.
struct ObjectHead {
  __u64 references;
  __u64 type;
  __u64 length;
  __u64 hash;
  __u64 state;  // a string's state bits, or the first eight bytes of a bytes object
};
enum { kBytesData = 32, kWidthShift = 2, kCompactBit = 1 << 5, kAsciiBit = 1 << 6 };

INLINE __u64 Body(const struct Capture* capture, __u64 object) {
  enum { kOwnerAndLock = 16 };
  return object + capture->python.free_threaded * kOwnerAndLock;
}

INLINE __u64 Field(struct Capture* capture, struct task_struct* task, __u64 object, int field) {
  return ReadWord(task, object + capture->python.offsets[field]);
}

// A field of the struct that was last copied to `capture->object`.
INLINE __u64 Copied(const struct Capture* capture, int field) {
  __u64 offset = capture->python.offsets[field];
  barrier_var(offset);
  __u64 word = 0;
  if (offset <= kObjectBytes) __builtin_memcpy(&word, &capture->object[offset], sizeof(word));
  return word;
}

INLINE bool Copy(struct Capture* capture, struct task_struct* task, __u64 object, int last_field) {
  __u64 bytes = capture->python.offsets[last_field] + sizeof(__u64);
  barrier_var(bytes);
  return bytes <= kObjectBytes && ReadUser(task, capture->object, bytes, object);
}

// A thread's own pointer to its state is null while it does not hold the GIL, as during a BLAS
// call. So we search the interpreters' lists for the state.
INLINE int FindThreadState(struct Capture* capture, struct task_struct* task) {
  if (!capture->thread_state) {
    if (!capture->interpreter) return kWalkBroken;
    capture->thread_state = Field(capture, task, capture->interpreter, kInterpreterThreads);
    capture->interpreter = Field(capture, task, capture->interpreter, kInterpreterNext);
    return kWalkOn;
  }
  if (Field(capture, task, capture->thread_state, kThreadId) == ThreadPointer(task) &&
      Field(capture, task, capture->thread_state, kThreadFrame)) {
    return kWalkRoot;
  }
  capture->thread_state = Field(capture, task, capture->thread_state, kThreadNext);
  return kWalkOn;
}
DEFINE_STEP(FindThreadState)

INLINE bool CopyText(struct PythonText* text, struct Capture* capture, struct task_struct* task,
                     __u64 string) {
  struct ObjectHead head;
  if (!ReadUser(task, &head, sizeof(head), Body(capture, string))) return false;
  // From 3.14, a free-threaded build gives a whole byte to the first two bits.
  if (capture->python.free_threaded && capture->python.minor >= 14) head.state >>= 6;
  if (!(head.state & kCompactBit)) return false;
  __u64 data = string + capture->python.offsets[kAsciiHeader];
  if (!(head.state & kAsciiBit)) data += capture->python.minor < 12 ? 24 : 16;
  text->width = head.state >> kWidthShift & 7;
  __u64 bytes = head.length * text->width;
  if (bytes > kMaxTextBytes) {
    data += bytes - kMaxTextBytes;  // the end of a path says more than its start
    bytes = kMaxTextBytes;
  }
  barrier_var(bytes);
  if (bytes > kMaxTextBytes) return false;
  text->bytes = bytes;
  return ReadUser(task, text->data, bytes, data);
}

INLINE int AnnounceCodeAs(struct Capture* capture, struct task_struct* task, const __u64 room) {
  struct CodeEvent* event = Reserve(sizeof(*event) + room);
  if (!event) return kWalkBroken;
  event->header = capture->record.stack.header;
  event->header.type = kEventCode;
  event->code = capture->code;
  event->minor = capture->python.minor;
  event->first_line = Copied(capture, kCodeFirstLine);
  __u64 bytes = capture->line_table_bytes;
  if (bytes > room) bytes = room;
  event->line_table_bytes = bytes;
  if (!ReadUser(task, event + 1, bytes, Body(capture, Copied(capture, kCodeLines)) + kBytesData) ||
      !CopyText(&event->name, capture, task, Copied(capture, kCodeName)) ||
      !CopyText(&event->file, capture, task, Copied(capture, kCodeFile))) {
    Discard(event);
    return kWalkBroken;
  }
  Submit(event, sizeof(*event) + room, WakeIfFilling());
  MarkKnown(capture->code);
  return kWalkRoot;
}

INLINE int AnnounceCode(struct Capture* capture, struct task_struct* task) {
  if (!RingHasRoom()) return kWalkBroken;
  if (capture->line_table_bytes <= kShortLineTable)
    return AnnounceCodeAs(capture, task, kShortLineTable);
  return AnnounceCodeAs(capture, task, kMaxLineTable);
}
DEFINE_STEP(AnnounceCode)

// Returns a fingerprint of a code object, or 0 on failure. The interpreter frees code objects and
// reuses their addresses, so the fingerprint covers the contents too.
INLINE __u64 IdentifyCode(struct Capture* capture, struct task_struct* task, __u64 code) {
  if (!Copy(capture, task, code, kCodeLines)) return 0;
  __u64 print = Mixed(Mixed(control.stack_salt, capture->record.stack.process_key), code);
  print = Mixed(print, (__u32)Copied(capture, kCodeFirstLine));
  struct ObjectHead head;
#pragma unroll
  for (int field = kCodeFile; field <= kCodeLines; ++field) {
    __u64 object = Copied(capture, field);
    if (!ReadUser(task, &head, sizeof(head), Body(capture, object))) return 0;
    print = Mixed(Mixed(Mixed(print, object), head.length),
                  field == kCodeLines ? head.state : head.hash);
  }
  capture->code = print;
  capture->line_table_bytes = head.length;
  if (IsKnown(print)) return print;
  return REPEAT(AnnounceCode, 1, capture, task) == kWalkRoot ? capture->code : 0;
}

INLINE int AddPythonFrame(struct Capture* capture, struct task_struct* task) {
  struct StackEvent* stack = &capture->record.stack;
  const __u64 frame = capture->frame;
  const __u64 minor = capture->python.minor;
  if (!frame) return kWalkRoot;
  if (!Copy(capture, task, frame, minor < 11 ? kFrameInstruction : kFrameOwner)) return kWalkBroken;
  capture->frame = Copied(capture, kFramePrevious);
  const __u8 owner = Copied(capture, kFrameOwner);

  // From 3.12 each call of the interpreter leaves a dummy frame on the native stack.
  if (minor >= 12 && owner >= kFrameOwnedByC) {
    __u64 last = stack->python_count - 1;
    barrier_var(last);
    if (last < kMaxPythonFrames && !stack->python[last].entry) stack->python[last].entry = frame;
    Mix(capture, kEntrySomewhere);
    return kWalkOn;
  }

  struct PythonFrame found = {.entry = minor < 11 || (minor == 11 && owner) ? kEntrySomewhere : 0};
  const __u64 code = Copied(capture, kFrameCode) & ~(__u64)kReferenceTags;
  const __u64 instruction = Copied(capture, kFrameInstruction);
  __u64 first = code + capture->python.offsets[kCodeInstructions];
  if (capture->python.offsets[kCodeCopies]) {
    // The list of copies starts with its length.
    const __u64 copy = (__u32)Copied(capture, kFrameCopy);
    first = ReadWord(task, Field(capture, task, code, kCodeCopies) + (1 + copy) * sizeof(__u64));
  }
  found.instruction =
      minor < 11 ? (__s64)(__s32)instruction * (minor == 10 ? 2 : 1) : instruction - first;
  found.code = IdentifyCode(capture, task, code);

  __u64 count = stack->python_count;
  barrier_var(count);
  if (count >= kMaxPythonFrames) return kWalkBroken;
  stack->python[count] = found;
  stack->python_count = count + 1;
  Mix(capture, Mixed(found.code + found.entry, found.instruction));
  return kWalkOn;
}
DEFINE_STEP(AddPythonFrame)

INLINE int WalkPython(struct Capture* capture, struct task_struct* task) {
  const struct PythonRuntime* python =
      bpf_map_lookup_elem(&pythons, &capture->record.stack.process_key);
  if (!python) return kWalkRoot;
  capture->python = *python;
  capture->thread_state = 0;
  capture->interpreter = Field(capture, task, python->address, kRuntimeInterpreters);
  if (REPEAT(FindThreadState, kMaxThreadStates, capture, task) != kWalkRoot) return kWalkRoot;
  __u64 frame = Field(capture, task, capture->thread_state, kThreadFrame);
  const __u64 minor = capture->python.minor;
  if (minor == 11 || minor == 12) frame = ReadWord(task, frame + (minor == 11 ? sizeof(__u64) : 0));
  capture->frame = frame;
  return REPEAT(AddPythonFrame, 2 * kMaxPythonFrames + 2, capture, task);
}
DEFINE_STEP(WalkPython)
