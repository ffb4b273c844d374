#include "daemon/reader/reader_main.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <malloc.h>
#include <poll.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "daemon/base/packet.h"
#include "daemon/base/priority.h"
#include "daemon/reader/jit_files.h"
#include "daemon/reader/jit_reader.h"
#include "daemon/reader/module_reader.h"
#include "lib/base/standard_streams.h"

namespace spind {
namespace {

constexpr size_t kMaxOpenModules = 128;
// We close idle files, to free the memory of their tables.
constexpr auto kKeepOpen = std::chrono::seconds(20);

bool Become(const internal::Identity& identity) {
  const std::vector<gid_t> groups(identity.groups().begin(), identity.groups().end());
  const uid_t uid = identity.uid();
  const gid_t gid = identity.gid();
  if (setgroups(groups.size(), groups.data()) != 0 || setresgid(gid, gid, gid) != 0 ||
      setresuid(uid, uid, uid) != 0) {
    return false;
  }
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> none{};
#if !defined(__SANITIZE_ADDRESS__) && !defined(_GLIBCXX_TSAN)  // sanitizers reserve terabytes
  constexpr rlim_t kMaxHeapBytes = 1024UL << 20;
  const rlimit heap{kMaxHeapBytes, kMaxHeapBytes};
  setrlimit(RLIMIT_DATA, &heap);
#endif
  return syscall(SYS_capset, &header, none.data()) == 0 &&
         prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0 &&
         prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
}

// Every 64-bit process has the same vDSO, so the reader can use its own.
absl::StatusOr<std::unique_ptr<ElfFile>> OwnVdso() {
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(getauxval(AT_SYSINFO_EHDR));
  if (header == nullptr) return absl::NotFoundError("there is no vDSO");
  const size_t bytes = header->e_shoff + size_t{header->e_shnum} * header->e_shentsize;
  return ElfFile::FromBytes(std::string(reinterpret_cast<const char*>(header), bytes));
}

// The daemon's O_PATH descriptor only names the file. Opening it to read needs the owner's
// permission.
absl::StatusOr<std::unique_ptr<ElfFile>> Reopen(const Fd& path) {
  Fd file(open(path.ProcPath().c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return SystemError("its owner cannot read it");
  return ElfFile::Open(std::move(file));
}

internal::Reply NameJitCode(const internal::Sites& sites, const Fd& path) {
  constexpr size_t kMaxFileBytes = 256 << 20;
  std::vector<uint64_t> addresses;
  for (const internal::Site& site : sites.sites()) addresses.push_back(site.offset());
  internal::Reply reply;
  for (internal::Name& name :
       NamesFromJitFile(ReadFile(path.ProcPath(), kMaxFileBytes).value_or(""), addresses)) {
    *reply.add_names() = std::move(name);
  }
  return reply;
}

std::string ReadMemory(const Fd& memory, Address address, size_t bytes) {
  std::string data(bytes, 0);
  data.resize(
      std::max<ssize_t>(0, pread(memory.get(), data.data(), bytes, static_cast<off_t>(address))));
  return data;
}

template <typename Reader>
class RecentlyUsed {
 public:
  bool Has(uint64_t id) const { return entries_.contains(id); }
  bool empty() const { return entries_.empty(); }

  template <typename Make>
  Reader& Use(uint64_t id, Make make) {
    if (!Has(id)) {
      if (entries_.size() >= kMaxOpenModules)
        entries_.erase(
            std::ranges::min_element(entries_, {}, [](auto& one) { return one.second.used; }));
      entries_.emplace(id, Entry{make()});
    }
    Entry& entry = entries_.at(id);
    entry.used = Clock::now();
    return entry.reader;
  }

  void Drop(uint64_t id) {
    entries_.erase(id);
    malloc_trim(0);
  }

  void DropIdle() {
    const Instant limit = Clock::now() - kKeepOpen;
    if (std::erase_if(entries_, [&](const auto& entry) { return entry.second.used < limit; }) > 0)
      malloc_trim(0);
  }

 private:
  struct Entry {
    Reader reader;
    Instant used;
  };

  std::map<uint64_t, Entry> entries_;
};

class OpenModules {
 public:
  internal::Reply Answer(const internal::Request& request, const Fd& path) {
    if (request.has_name_from_jit_file()) return NameJitCode(request.name_from_jit_file(), path);
    if (request.has_jit())
      return jits_.Use(request.jit().space(), [] { return JitReader(); })
          .Answer(request, std::bind_front(ReadMemory, std::cref(path)));
    if (request.has_close()) {
      modules_.Drop(request.module());
      return {};
    }
    std::unique_ptr<ElfFile> file;
    if (!modules_.Has(request.module())) {
      auto opened = path.valid() ? Reopen(path) : OwnVdso();
      if (!opened.ok()) {
        internal::Reply reply;
        reply.set_error(MessageOf(opened.status()));
        return reply;
      }
      file = *std::move(opened);
    }
    const auto open = [&] {
      std::error_code ignored;
      return ModuleReader(std::move(file), std::filesystem::read_symlink(path.ProcPath(), ignored));
    };
    return modules_.Use(request.module(), open).Answer(request);
  }

  void CloseIdle() { modules_.DropIdle(), jits_.DropIdle(); }
  bool empty() const { return modules_.empty() && jits_.empty(); }

 private:
  RecentlyUsed<ModuleReader> modules_;
  RecentlyUsed<JitReader> jits_;
};

}  // namespace

int ReaderMain() {
  prctl(PR_SET_NAME, "spind-reader");
  SetPriority(Priority::kOrdinary);
  // None of the daemon's may be open once we are a job's owner.
  for (const int fd : FurtherDescriptors()) close(fd);
  internal::Identity identity;
  const auto first = ReceivePacket(STDIN_FILENO, true);
  if (!first.ok() || !identity.ParseFromString(first->bytes) || !Become(identity)) return 1;
  if (identity.kill())
    return syscall(__NR_pidfd_send_signal, first->file.get(), SIGKILL, nullptr, 0) == 0 ? 0 : 1;

  OpenModules modules;
  while (true) {
    modules.CloseIdle();
    pollfd input{STDIN_FILENO, POLLIN, 0};
    if (poll(&input, 1, modules.empty() ? -1 : 5000) <= 0) continue;
    const auto packet = ReceivePacket(STDIN_FILENO, true);
    internal::Request request;
    if (!packet.ok() || !request.ParseFromString(packet->bytes)) return 0;
    const internal::Reply reply = modules.Answer(request, packet->file);
    if (!SendPacket(STDIN_FILENO, reply.SerializeAsString(), -1).ok()) return 1;
  }
}

}  // namespace spind
