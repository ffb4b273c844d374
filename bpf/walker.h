// What the parts of a capture share. The program that includes them first defines:
//   ReadUser(task, to, bytes, address)  reads the thread's memory, and says whether it could
//   IsStillThere(capture, task)         says whether the thread has not run during the capture
//   Reserve(bytes), Submit(record, bytes, wakeup), Discard(record)   send a large record
//   DEFINE_STEP(Step)                   prepares `int Step(capture, task)` for REPEAT
//   REPEAT(Step, times, capture, task)  runs Step up to `times` times, while it returns kWalkOn
// The verifier must see each step once, and not once for every turn of its loop.
#pragma once

#include "bpf/stacks.h"

INLINE __u64 Mixed(__u64 hash, __u64 word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
  return hash ^ hash >> 29;
}

INLINE void Mix(struct Capture* capture, __u64 word) {
  capture->record.stack.hash = Mixed(capture->record.stack.hash, word);
}

// Returns 0 if the word cannot be read.
INLINE __u64 ReadWord(struct task_struct* task, __u64 address) {
  __u64 word = 0;
  ReadUser(task, &word, sizeof(word), address);
  return word;
}

INLINE bool IsKnown(__u64 hash) { return bpf_map_lookup_elem(&known_hashes, &hash); }

INLINE void MarkKnown(__u64 hash) {
  __u8 yes = 1;
  bpf_map_update_elem(&known_hashes, &hash, &yes, BPF_ANY);
}

// Stacks may fill only half of the ring. The other half is kept for forks and exits.
INLINE bool RingHasRoom(void) {
  return bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) < settings.ring_bytes / 2;
}
