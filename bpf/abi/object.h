// What a thread waits for: a file, a pipe, a socket, a lock or a child.
#pragma once

#include "bpf/abi/abi.h"

ABI_BEGIN

// Which of a system call's arguments names the thing that it may wait for.
enum SyscallTarget {
  kTargetNone,
  kTargetDescriptor,  // the first
  kTargetWritten,     // the same, for a call that writes to it
  kTargetPath,        // the first
  kTargetPathAt,      // the second
  kTargetPoll,        // a set of descriptors, and a timeout in milliseconds
  kTargetPpoll,       // the same, with a pointer to the timeout
  kTargetHiddenSet,   // a set of descriptors that we do not read
  kTargetPid,         // the first
  kTargetTypedId,     // the second, if the first says that it is a pid
  kTargetFutex,
};

// From kObjectPipe on, each kind is more likely than the last to lead outside the job.
enum ObjectKind {
  kObjectNone,
  kObjectLock,
  kObjectMutex,  // it looks like glibc's. The daemon checks that `id` is a thread of the process
  kObjectJoin,   // the same
  kObjectChild,
  kObjectPipe,
  kObjectLocalSocket,
  kObjectFile,
  kObjectHiddenSet,
  kObjectIpv4,
  kObjectIpv6,
  kObjectTerminal,
};

enum PathStart { kPathAsTyped, kPathFromRoot, kPathCut };

enum { kPathPartBytes = 128, kPathBytes = 3 * kPathPartBytes };

struct WaitObject {
  // The inode at the other end of a pipe or local socket, or an id in the thread's own PID
  // namespace. It is 0 for a short wait, whose stacks would otherwise all differ.
  __u64 id;
  __u8 kind;
  __u8 timed;  // the wait has a timeout
  __u8 writes;
  __u8 several;  // of a set of descriptors, this is the one of the highest kind
  __u8 shared;   // another process can release the lock
  __u8 path_start;
  __u16 port;  // of the peer, in network order like its address
  __u8 address[16];
  char path[kPathBytes];  // its parts from the last to the first, each with a NUL after it
};
ABI_SIZE(WaitObject, 32 + kPathBytes);

ABI_END
