#include <sys/syscall.h>

#include <vector>

#include "daemon/collect/syscalls.h"

namespace spind {
namespace {

struct Row {
  abi::SyscallClass meaning;
  std::vector<int> native;
  std::vector<int> compat;  // i386 numbers, whose header cannot be included with the native one
};

// Newer than the oldest headers that we build with. Both tables share these numbers.
constexpr int kEpollPwait2 = 441;
constexpr int kFutexWaitv = 449;
constexpr int kFutexWait = 455;

void FindTargets(abi::Settings& settings) {
  const std::vector<std::pair<abi::SyscallTarget, std::vector<int>>> rows = {
      {abi::kTargetDescriptor,
       {__NR_read,       __NR_readv,     __NR_pread64,   __NR_preadv,          __NR_preadv2,
        __NR_recvfrom,   __NR_recvmsg,   __NR_recvmmsg,  __NR_accept,          __NR_accept4,
        __NR_fsync,      __NR_fdatasync, __NR_syncfs,    __NR_sync_file_range, __NR_fstat,
        __NR_getdents64, __NR_ftruncate, __NR_fallocate, __NR_copy_file_range, __NR_readahead,
        __NR_flock,      __NR_fcntl,     __NR_ioctl}},
      {abi::kTargetWritten,
       {__NR_write, __NR_writev, __NR_pwrite64, __NR_pwritev, __NR_pwritev2, __NR_sendto,
        __NR_sendmsg, __NR_sendmmsg, __NR_connect, __NR_sendfile}},
      {abi::kTargetPath,
       {__NR_open, __NR_creat, __NR_stat, __NR_lstat, __NR_statfs, __NR_access, __NR_readlink,
        __NR_unlink, __NR_rename, __NR_mkdir, __NR_rmdir, __NR_truncate}},
      {abi::kTargetPathAt,
       {__NR_openat, __NR_openat2, __NR_newfstatat, __NR_statx, __NR_faccessat, __NR_faccessat2,
        __NR_readlinkat, __NR_unlinkat, __NR_renameat, __NR_renameat2, __NR_mkdirat}},
      {abi::kTargetPoll, {__NR_poll}},
      {abi::kTargetPpoll, {__NR_ppoll}},
      {abi::kTargetHiddenSet,
       {__NR_select, __NR_pselect6, __NR_epoll_wait, __NR_epoll_pwait, kEpollPwait2}},
      {abi::kTargetPid, {__NR_wait4}},
      {abi::kTargetTypedId, {__NR_waitid}},
      {abi::kTargetFutex, {__NR_futex}},
  };
  for (const auto& [target, numbers] : rows) {
    for (const int number : numbers) settings.syscall_target[number] = target;
  }
}

}  // namespace

void ClassifySyscalls(abi::Settings& settings) {
  FindTargets(settings);
  const std::vector<Row> rows = {
      {abi::kSyscallLock,
       {__NR_futex, kFutexWaitv, kFutexWait, __NR_semop, __NR_semtimedop, __NR_flock, __NR_fcntl},
       {240, 422, kFutexWaitv, kFutexWait, 420, 143, 55, 221}},
      {abi::kSyscallSleep,
       {__NR_nanosleep, __NR_clock_nanosleep, __NR_pause, __NR_rt_sigsuspend, __NR_rt_sigtimedwait},
       {162, 267, 407, 29, 179, 177, 421}},
      {abi::kSyscallChild,
       {__NR_wait4, __NR_waitid, __NR_vfork, __NR_clone, __NR_clone3},
       {7, 114, 284, 190, 120, __NR_clone3}},
      {abi::kSyscallFile,
       {__NR_pread64,       __NR_pwrite64,      __NR_preadv,
        __NR_pwritev,       __NR_fsync,         __NR_fdatasync,
        __NR_sync,          __NR_syncfs,        __NR_sync_file_range,
        __NR_msync,         __NR_open,          __NR_openat,
        __NR_openat2,       __NR_creat,         __NR_close,
        __NR_stat,          __NR_fstat,         __NR_lstat,
        __NR_newfstatat,    __NR_statx,         __NR_statfs,
        __NR_access,        __NR_faccessat,     __NR_faccessat2,
        __NR_getdents64,    __NR_readlink,      __NR_readlinkat,
        __NR_unlink,        __NR_unlinkat,      __NR_rename,
        __NR_renameat,      __NR_renameat2,     __NR_mkdir,
        __NR_mkdirat,       __NR_rmdir,         __NR_truncate,
        __NR_ftruncate,     __NR_fallocate,     __NR_copy_file_range,
        __NR_readahead,     __NR_io_submit,     __NR_io_getevents,
        __NR_io_pgetevents, __NR_io_uring_enter},
       {180, 181, 118, 148, 36, 5, 295, 6, 195, 196, 197, 300, 383, 220, 10, 38}},
      {abi::kSyscallStream,
       {__NR_read,       __NR_write,       __NR_readv,   __NR_writev,          __NR_preadv2,
        __NR_pwritev2,   __NR_recvfrom,    __NR_recvmsg, __NR_recvmmsg,        __NR_sendto,
        __NR_sendmsg,    __NR_sendmmsg,    __NR_accept,  __NR_accept4,         __NR_connect,
        __NR_epoll_wait, __NR_epoll_pwait, kEpollPwait2, __NR_splice,          __NR_tee,
        __NR_sendfile,   __NR_msgrcv,      __NR_msgsnd,  __NR_mq_timedreceive, __NR_mq_timedsend},
       {3, 4, 145, 146, 102, 256, 319, kEpollPwait2, 362, 364, 369, 370, 371, 372}},
      {abi::kSyscallSelect, {__NR_select, __NR_pselect6}, {142, 308, 413}},
      {abi::kSyscallPoll, {__NR_poll, __NR_ppoll}, {168, 309, 414}},
      {abi::kSyscallMemory,
       {__NR_mmap, __NR_munmap, __NR_mprotect, __NR_mremap, __NR_brk, __NR_madvise},
       {192, 91, 125, 163, 45, 219}},
      {abi::kSyscallRestart, {__NR_restart_syscall}, {0}},
      {abi::kSyscallExec, {__NR_execve, __NR_execveat}, {11, 358}},
  };
  for (const Row& row : rows) {
    for (const int number : row.native) settings.syscall_class[0][number] = row.meaning;
    for (const int number : row.compat) settings.syscall_class[1][number] = row.meaning;
  }
}

}  // namespace spind
