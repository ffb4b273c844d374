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
       {SYS_read,       SYS_readv,     SYS_pread64,   SYS_preadv,          SYS_preadv2,
        SYS_recvfrom,   SYS_recvmsg,   SYS_recvmmsg,  SYS_accept,          SYS_accept4,
        SYS_fsync,      SYS_fdatasync, SYS_syncfs,    SYS_sync_file_range, SYS_fstat,
        SYS_getdents64, SYS_ftruncate, SYS_fallocate, SYS_copy_file_range, SYS_readahead,
        SYS_flock,      SYS_fcntl,     SYS_ioctl}},
      {abi::kTargetWritten,
       {SYS_write, SYS_writev, SYS_pwrite64, SYS_pwritev, SYS_pwritev2, SYS_sendto, SYS_sendmsg,
        SYS_sendmmsg, SYS_connect, SYS_sendfile}},
      {abi::kTargetPath,
       {SYS_open, SYS_creat, SYS_stat, SYS_lstat, SYS_statfs, SYS_access, SYS_readlink, SYS_unlink,
        SYS_rename, SYS_mkdir, SYS_rmdir, SYS_truncate}},
      {abi::kTargetPathAt,
       {SYS_openat, __NR_openat2, SYS_newfstatat, SYS_statx, SYS_faccessat, SYS_faccessat2,
        SYS_readlinkat, SYS_unlinkat, SYS_renameat, SYS_renameat2, SYS_mkdirat}},
      {abi::kTargetPoll, {SYS_poll}},
      {abi::kTargetPpoll, {SYS_ppoll}},
      {abi::kTargetHiddenSet,
       {SYS_select, SYS_pselect6, SYS_epoll_wait, SYS_epoll_pwait, kEpollPwait2}},
      {abi::kTargetPid, {SYS_wait4}},
      {abi::kTargetTypedId, {SYS_waitid}},
      {abi::kTargetFutex, {SYS_futex}},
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
       {SYS_futex, kFutexWaitv, kFutexWait, SYS_semop, SYS_semtimedop, SYS_flock, SYS_fcntl},
       {240, 422, kFutexWaitv, kFutexWait, 420, 143, 55, 221}},
      {abi::kSyscallSleep,
       {SYS_nanosleep, SYS_clock_nanosleep, SYS_pause, SYS_rt_sigsuspend, SYS_rt_sigtimedwait},
       {162, 267, 407, 29, 179, 177, 421}},
      {abi::kSyscallChild,
       {SYS_wait4, SYS_waitid, SYS_vfork, SYS_clone, SYS_clone3},
       {7, 114, 284, 190, 120, SYS_clone3}},
      {abi::kSyscallFile,
       {SYS_pread64,   SYS_pwrite64,     SYS_preadv,        SYS_pwritev,         SYS_fsync,
        SYS_fdatasync, SYS_sync,         SYS_syncfs,        SYS_sync_file_range, SYS_msync,
        SYS_open,      SYS_openat,       __NR_openat2,       SYS_creat,           SYS_close,
        SYS_stat,      SYS_fstat,        SYS_lstat,         SYS_newfstatat,      SYS_statx,
        SYS_statfs,    SYS_access,       SYS_faccessat,     SYS_faccessat2,      SYS_getdents64,
        SYS_readlink,  SYS_readlinkat,   SYS_unlink,        SYS_unlinkat,        SYS_rename,
        SYS_renameat,  SYS_renameat2,    SYS_mkdir,         SYS_mkdirat,         SYS_rmdir,
        SYS_truncate,  SYS_ftruncate,    SYS_fallocate,     SYS_copy_file_range, SYS_readahead,
        SYS_io_submit, SYS_io_getevents, SYS_io_pgetevents, SYS_io_uring_enter},
       {180, 181, 118, 148, 36, 5, 295, 6, 195, 196, 197, 300, 383, 220, 10, 38}},
      {abi::kSyscallStream,
       {SYS_read,       SYS_write,       SYS_readv,    SYS_writev,          SYS_preadv2,
        SYS_pwritev2,   SYS_recvfrom,    SYS_recvmsg,  SYS_recvmmsg,        SYS_sendto,
        SYS_sendmsg,    SYS_sendmmsg,    SYS_accept,   SYS_accept4,         SYS_connect,
        SYS_epoll_wait, SYS_epoll_pwait, kEpollPwait2, SYS_splice,          SYS_tee,
        SYS_sendfile,   SYS_msgrcv,      SYS_msgsnd,   SYS_mq_timedreceive, SYS_mq_timedsend},
       {3, 4, 145, 146, 102, 256, 319, kEpollPwait2, 362, 364, 369, 370, 371, 372}},
      {abi::kSyscallSelect, {SYS_select, SYS_pselect6}, {142, 308, 413}},
      {abi::kSyscallPoll, {SYS_poll, SYS_ppoll}, {168, 309, 414}},
      {abi::kSyscallMemory,
       {SYS_mmap, SYS_munmap, SYS_mprotect, SYS_mremap, SYS_brk, SYS_madvise},
       {192, 91, 125, 163, 45, 219}},
      {abi::kSyscallRestart, {SYS_restart_syscall}, {0}},
      {abi::kSyscallExec, {SYS_execve, SYS_execveat}, {11, 358}},
  };
  for (const Row& row : rows) {
    for (const int number : row.native) settings.syscall_class[0][number] = row.meaning;
    for (const int number : row.compat) settings.syscall_class[1][number] = row.meaning;
  }
}

}  // namespace spind
