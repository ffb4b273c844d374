// What the programs do on a kernel that lacks a feature. The daemon probes for each before it loads
// them, and the verifier then removes the way that is not taken. docs/kernels.md lists them. The
// fallback for reading a waiting thread's memory is a program of its own, lent.bpf.c.
#pragma once

// clang-format off
#include <stdbool.h>
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>
// clang-format on

#include "bpf/abi/abi.h"

#define INLINE static __always_inline __attribute__((unused))

#ifndef SHARED
#define SHARED extern
#endif

#define MAP(kind, key_type, value_type, entries, flags) \
  struct {                                              \
    __uint(type, kind);                                 \
    __type(key, key_type);                              \
    __type(value, value_type);                          \
    __uint(max_entries, entries);                       \
    __uint(map_flags, flags);                           \
  }

SHARED const volatile struct Settings settings;

// Linux 5.10 has no atomic instruction that returns the old value.
#define ADD(sum, amount) ((void)__atomic_fetch_add(&(sum), amount, __ATOMIC_RELAXED))

// Without task pointers, the verifier takes a task for a number, and its fields must be copied.
#ifndef HAS_TASK_POINTERS
#define HAS_TASK_POINTERS settings.task_pointers
#endif

struct task_struct;

INLINE struct task_struct* CurrentTask(void) {
  return HAS_TASK_POINTERS ? bpf_get_current_task_btf() : (void*)bpf_get_current_task();
}

// A field of a task, or of something that a task points to.
#define OF(pointer, field) (HAS_TASK_POINTERS ? (pointer)->field : BPF_CORE_READ((pointer), field))
#define BITS_OF(pointer, field)                               \
  (HAS_TASK_POINTERS ? BPF_CORE_READ_BITFIELD(pointer, field) \
                     : BPF_CORE_READ_BITFIELD_PROBED(pointer, field))

// Each task's value is in task storage, or else in a hash whose key is the task's address. The
// daemon creates only one of the two maps. Given `zeros`, this adds a value that is missing.
INLINE void* ValueOfTask(void* storage, void* table, struct task_struct* task, const void* zeros) {
  if (settings.task_storage)
    return bpf_task_storage_get(storage, task, 0, zeros ? BPF_LOCAL_STORAGE_GET_F_CREATE : 0);
  const __u64 key = (__u64)task;
  void* value = bpf_map_lookup_elem(table, &key);
  if (value || !zeros) return value;
  bpf_map_update_elem(table, &key, zeros, BPF_NOEXIST);
  return bpf_map_lookup_elem(table, &key);
}

// A later task may have the same address.
INLINE void ForgetTask(void* table, struct task_struct* task) {
  const __u64 key = (__u64)task;
  if (!settings.task_storage) bpf_map_delete_elem(table, &key);
}

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct trace_uprobe {
  char* filename;
};
struct uprobe_task {
  unsigned long vaddr;
};
struct task_struct___probed {
  struct uprobe_task* utask;
};
#pragma clang attribute pop

// Without cookies, the daemon spells one in the path that it gives for the probe's file, which the
// kernel keeps. While a probe runs, the task's `vaddr` points to a pointer to that probe.
INLINE __u64 CookieOf(void* context) {
  if (settings.cookies) return bpf_get_attach_cookie(context);
  struct trace_uprobe* probe = 0;
  struct task_struct___probed* task = (void*)bpf_get_current_task();
  bpf_probe_read_kernel(&probe, sizeof(probe), (void*)BPF_CORE_READ(task, utask, vaddr));
  const char* path = BPF_CORE_READ(probe, filename);
  __u64 cookie = 0;
#pragma unroll
  for (int bit = 0; bit < 64; bit += 4) {
    // Each bit is "./" for 0 or "//" for 1. The product gathers four of them.
    __u64 text = 0;
    bpf_probe_read_kernel(&text, sizeof(text), path + 1 + 2 * bit);
    cookie |= ((text & 0x0001000100010001) * 0x0001000200040008 >> 48 & 15) << bit;
  }
  return cookie;
}
