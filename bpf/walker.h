// What the parts of a capture share. The program that includes them first defines:
//   ReadUser(task, to, bytes, address)  reads the thread's memory, and says whether it could
//   IsStillThere(capture, task)         says whether the thread has stayed put during the capture
//   Reserve(bytes), Submit(record, bytes), Discard(record)   send a large record
//   DEFINE_STEP(Step)                   prepares `int Step(capture, task)` for
//   REPEAT(Step, times, capture, task)  which runs it until it gives another status than kWalkOn
// The verifier must see each step once, and not once for every turn of its loop.
#pragma once

#include "bpf/stacks.h"

enum { kPageBytes = 4096 };

INLINE __u64 Mixed(__u64 hash, __u64 word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
  return hash ^ hash >> 29;
}

INLINE void Mix(struct Capture* capture, __u64 word) {
  capture->record.stack.hash = Mixed(capture->record.stack.hash, word);
}

// 0 if it cannot be read.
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

// The other half of the ring is kept for forks and exits.
INLINE bool RingHasRoom(void) {
  return bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) < settings.ring_bytes / 2;
}
