// The kernel's types for open files and sockets. As in kernel.h, only names and types matter.
#pragma once

#include "bpf/kernel.h"

struct qstr {
  const unsigned char* name;
} RELOCATED;

struct dentry {
  struct dentry* d_parent;
  struct qstr d_name;
} RELOCATED;

struct vfsmount {
  struct dentry* mnt_root;
} RELOCATED;

struct mount {
  struct mount* mnt_parent;
  struct dentry* mnt_mountpoint;
  struct vfsmount mnt;
} RELOCATED;

struct path {
  struct vfsmount* mnt;
  struct dentry* dentry;
} RELOCATED;

struct inode {
  unsigned short i_mode;
  unsigned long i_ino;
  __u32 i_rdev;
} RELOCATED;

struct file {
  struct path f_path;
  struct inode* f_inode;
  void* private_data;
} RELOCATED;

struct fdtable {
  unsigned int max_fds;
  struct file** fd;
} RELOCATED;

struct files_struct {
  struct fdtable* fdt;
} RELOCATED;

struct in6_addr {
  __u8 bytes[16];
};

struct sock_common {
  __u32 skc_daddr;
  __u16 skc_dport;
  unsigned short skc_family;
  struct in6_addr skc_v6_daddr;
} RELOCATED;

struct socket;

struct sock {
  struct sock_common __sk_common;
  struct socket* sk_socket;
} RELOCATED;

struct socket {
  struct file* file;
  struct sock* sk;
} RELOCATED;

struct unix_sock {
  struct sock* peer;
} RELOCATED;

enum { kTypeMask = 0170000, kTypePipe = 0010000, kTypeDevice = 0020000, kTypeSocket = 0140000 };
enum { kFamilyLocal = 1, kFamilyIpv4 = 2, kFamilyIpv6 = 10 };

// Null if the descriptor is not open.
INLINE struct file* FileOf(struct task_struct* task, __u32 descriptor) {
  struct fdtable* table = BPF_CORE_READ(task, files, fdt);
  struct file* file = 0;
  if (descriptor < BPF_CORE_READ(table, max_fds))
    bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + descriptor);
  return file;
}

INLINE __u32 TypeOf(struct file* file) { return BPF_CORE_READ(file, f_inode, i_mode) & kTypeMask; }

INLINE bool IsTerminal(struct file* file) {
  enum { kMinorBits = 20, kConsoles = 4, kOwnTerminal = 5, kFirstPseudo = 136, kLastPseudo = 143 };
  const __u32 major = BPF_CORE_READ(file, f_inode, i_rdev) >> kMinorBits;
  return TypeOf(file) == kTypeDevice && (major == kConsoles || major == kOwnTerminal ||
                                         (major >= kFirstPseudo && major <= kLastPseudo));
}
