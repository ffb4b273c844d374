// Finds what a thread waits for, from the arguments of the system call that it is in.
#pragma once

#include "bpf/files.h"
#include "bpf/walker.h"

enum { kMaxPathSteps = 24, kMaxPolled = 16, kLongWait = 100000000 };

INLINE int AddPathPart(struct Capture* capture, struct task_struct* task) {
  struct dentry* dentry = (void*)capture->dentry;
  struct mount* mount = (void*)capture->mount;
  if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
    capture->dentry = (__u64)BPF_CORE_READ(mount, mnt_mountpoint);
    capture->mount = (__u64)BPF_CORE_READ(mount, mnt_parent);
    return capture->mount == (__u64)mount ? kWalkRoot : kWalkOn;
  }
  __u64 at = capture->frame;
  barrier_var(at);
  if (at >= kPathBytes - kPathPartBytes) return kWalkBroken;
  const long bytes = bpf_probe_read_kernel_str(capture->record.stack.object.path + at,
                                               kPathPartBytes, BPF_CORE_READ(dentry, d_name.name));
  if (bytes <= 0) return kWalkBroken;
  capture->frame = at + bytes;
  capture->dentry = (__u64)BPF_CORE_READ(dentry, d_parent);
  return capture->dentry == (__u64)dentry ? kWalkMiss : kWalkOn;  // such as [eventfd]
}
DEFINE_STEP(AddPathPart)

INLINE struct sock* SocketOf(struct file* file) {
  struct socket* socket = BPF_CORE_READ(file, private_data);
  return BPF_CORE_READ(socket, sk);
}

INLINE __u32 KindOfFile(struct file* file) {
  if (!file) return kObjectNone;
  if (TypeOf(file) == kTypePipe) return kObjectPipe;
  if (TypeOf(file) != kTypeSocket) return IsTerminal(file) ? kObjectTerminal : kObjectFile;
  struct sock* sock = SocketOf(file);
  const __u32 family = BPF_CORE_READ(sock, __sk_common.skc_family);
  return family == kFamilyLocal  ? kObjectLocalSocket
         : family == kFamilyIpv6 ? kObjectIpv6
                                 : kObjectIpv4;
}

// Keeps the descriptor of the highest kind.
INLINE int ConsiderPolled(struct Capture* capture, struct task_struct* task) {
  enum { kWantsRoom = 4 };
  struct {
    __u32 descriptor;
    __u16 events;
  } polled = {};
  if (capture->frame == 0) return kWalkRoot;
  struct WaitObject* object = &capture->record.stack.object;
  if (!ReadUser(task, &polled, sizeof(polled), capture->code + --capture->frame * sizeof(polled))) {
    capture->file = 0;
    return kWalkBroken;
  }
  struct file* file = FileOf(task, polled.descriptor);
  const __u32 kind = KindOfFile(file);
  if (kind <= object->kind) return kWalkOn;
  object->kind = kind;
  object->writes = (polled.events & kWantsRoom) != 0;
  capture->file = (__u64)file;
  return kWalkOn;
}
DEFINE_STEP(ConsiderPolled)

INLINE int DescribeFile(struct Capture* capture, struct task_struct* task) {
  struct WaitObject* object = &capture->record.stack.object;
  struct file* file = (void*)capture->file;
  struct sock* sock = SocketOf(file);
  const __u32 kind = object->kind = KindOfFile(file);
  if (kind == kObjectPipe) object->id = BPF_CORE_READ(file, f_inode, i_ino);
  if (kind == kObjectLocalSocket && bpf_core_type_exists(struct unix_sock))
    object->id = BPF_CORE_READ((struct unix_sock*)sock, peer, sk_socket, file, f_inode, i_ino);
  if (kind == kObjectIpv4 || kind == kObjectIpv6)
    object->port = BPF_CORE_READ(sock, __sk_common.skc_dport);
  if (kind == kObjectIpv4) bpf_core_read(object->address, 4, &sock->__sk_common.skc_daddr);
  if (kind == kObjectIpv6 && bpf_core_field_exists(sock->__sk_common.skc_v6_daddr))
    bpf_core_read(object->address, 16, &sock->__sk_common.skc_v6_daddr);
  capture->frame = 0;
  capture->dentry = (__u64)BPF_CORE_READ(file, f_path.dentry);
  capture->mount =
      (__u64)BPF_CORE_READ(file, f_path.mnt) - bpf_core_field_offset(((struct mount*)0)->mnt);
  return kind == kObjectFile ? kWalkOn : kWalkRoot;
}
DEFINE_STEP(DescribeFile)

INLINE void ReadTypedPath(struct Capture* capture, struct task_struct* task, __u64 address) {
  __u64 in_page = kBlockBytes - address % kBlockBytes;
  barrier_var(in_page);
  capture->record.stack.object.kind = kObjectFile;
  if (!ReadUser(task, capture->object, kObjectBytes, address) &&
      (in_page >= kObjectBytes || !ReadUser(task, capture->object, in_page, address)))
    return;
  bpf_probe_read_kernel_str(capture->record.stack.object.path, kObjectBytes, capture->object);
}

// glibc keeps the tid of a mutex's owner in the mutex. A join waits on the other thread's tid.
INLINE void ReadFutex(struct WaitObject* object, struct task_struct* task,
                      const struct pt_regs* regs) {
  enum { kWait = 0, kPrivate = 128, kContended = 2 };
  const __u32 operation = SecondSyscallArgument(regs, false);
  const __u32 value = ThirdSyscallArgument(regs);
  struct {
    __u32 lock, count, owner, users;
  } mutex = {};
  ReadUser(task, &mutex, sizeof(mutex), FirstSyscallArgument(regs, false));
  object->kind = kObjectLock;
  object->timed = FourthSyscallArgument(regs) != 0;
  object->shared = !(operation & kPrivate);
  if (operation == (kWait | kPrivate) && value == kContended && mutex.users != 0) {
    object->kind = kObjectMutex;
    object->id = mutex.owner;
  } else if (object->shared && value != 0) {
    object->kind = kObjectJoin;
    object->id = value;
  }
}

// Returns kWalkOn if the object is a descriptor, kWalkMiss if it is a set that we can read, and
// otherwise kWalkRoot.
INLINE int ReadArguments(struct Capture* capture, struct task_struct* task) {
  enum { kByPid = 1 };
  struct WaitObject* object = &capture->record.stack.object;
  __builtin_memset(object, 0, sizeof(*object));
  const struct pt_regs* regs = UserRegisters(task);
  __u64 number = SyscallNumber(regs);
  barrier_var(number);
  if (number >= kSyscalls || InCompatSyscall(task)) return kWalkRoot;
  const __u32 target = settings.syscall_target[number];
  const __u64 first = FirstSyscallArgument(regs, false);
  const __u64 second = SecondSyscallArgument(regs, false);
  if (target == kTargetDescriptor || target == kTargetWritten) {
    object->writes = target == kTargetWritten;
    capture->file = (__u64)FileOf(task, first);
    return kWalkOn;
  }
  if (target == kTargetPoll || target == kTargetPpoll) {
    const __u64 timeout = ThirdSyscallArgument(regs);
    object->timed = target == kTargetPoll ? (int)timeout >= 0 : timeout != 0;
    object->several = (__u32)second > 1;
    capture->file = 0;
    capture->code = first;
    capture->frame = (__u32)second;
    if ((__u32)second <= kMaxPolled) return kWalkMiss;
    object->kind = kObjectHiddenSet;
  }
  if (target == kTargetHiddenSet) object->kind = kObjectHiddenSet;
  if (target == kTargetPath || target == kTargetPathAt)
    ReadTypedPath(capture, task, target == kTargetPath ? first : second);
  if (target == kTargetFutex) ReadFutex(object, task, regs);
  if (target == kTargetPid || target == kTargetTypedId) {
    const int pid = target == kTargetPid ? first : (int)first == kByPid ? second : 0;
    object->kind = kObjectChild;
    object->id = pid > 0 ? pid : 0;
  }
  return kWalkRoot;
}
DEFINE_STEP(ReadArguments)

INLINE bool IsWait(const struct Sample* sample) {
  return sample->provisional || sample->woke != sample->began;
}

// A thread that is running in the kernel keeps its object only if that is a file.
INLINE int MixObject(struct Capture* capture, struct task_struct* task) {
  const struct Sample* sample = &capture->record.sample;
  struct WaitObject* object = &capture->record.stack.object;
  if (!IsWait(sample) && object->kind != kObjectFile) {
    object->kind = kObjectNone;
    return kWalkRoot;
  }
  if (!sample->wait_id && sample->woke - sample->began < kLongWait) object->id = 0;
  for (__u32 i = 0; i < sizeof(*object) / sizeof(__u64); ++i) Mix(capture, ((__u64*)object)[i]);
  return kWalkRoot;
}
DEFINE_STEP(MixObject)

INLINE void ReadObject(struct Capture* capture, struct task_struct* task) {
  const int found = REPEAT(ReadArguments, 1, capture, task);
  if (found == kWalkMiss) REPEAT(ConsiderPolled, kMaxPolled, capture, task);
  if (found != kWalkRoot && REPEAT(DescribeFile, 1, capture, task) == kWalkOn) {
    const int end = REPEAT(AddPathPart, kMaxPathSteps, capture, task);
    capture->record.stack.object.path_start = end == kWalkRoot   ? kPathFromRoot
                                              : end == kWalkMiss ? kPathAsTyped
                                                                 : kPathCut;
  }
  REPEAT(MixObject, 1, capture, task);
}
