// The maps that taking a stack needs. sample.bpf.c defines them.
#pragma once

#include "bpf/abi/stack.h"
#include "bpf/state.h"

#ifndef STACKS
#define STACKS extern
#endif

struct RuleArena {
  struct Rule rules[kRulesPerArena];
};

enum { kObjectBytes = 192 };

// The state of one stack capture. It is too large for a BPF program's own stack.
struct Capture {
  struct UnfinishedStackEvent record;
  __u64 status;

  // Where the search for a wait's object has got to. It also borrows some of the fields below.
  __u64 file;
  __u64 dentry;
  __u64 mount;

  // Where the Python walk has got to.
  struct PythonRuntime python;
  __u64 interpreter;
  __u64 thread_state;
  __u64 frame;
  __u64 code;
  __u64 line_table_bytes;
  char object[kObjectBytes + sizeof(__u64)];
};

// Written by the daemon.
STACKS MAP(BPF_MAP_TYPE_ARRAY, __u32, struct RuleArena, kRuleArenas, BPF_F_MMAPABLE)
rules SEC(".maps");
STACKS MAP(BPF_MAP_TYPE_HASH, struct PageKey, struct PageRules, kMaxRulePages, 0) rule_pages
    SEC(".maps");
STACKS MAP(BPF_MAP_TYPE_HASH, __u64, struct MappingTable, 1, 0) mapping_tables SEC(".maps");
STACKS MAP(BPF_MAP_TYPE_HASH, __u64, struct PythonRuntime, 4096, 0) pythons SEC(".maps");

// Read by the daemon.
STACKS MAP(BPF_MAP_TYPE_HASH, struct SampleKey, struct SampleSum, 1, 0) samples0 SEC(".maps"),
    samples1 SEC(".maps");

// The stacks and code objects that have been announced.
STACKS MAP(BPF_MAP_TYPE_LRU_HASH, __u64, __u8, 1, 0) known_hashes SEC(".maps");
