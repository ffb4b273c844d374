#include "daemon/assemble/objects.h"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <set>

#include "absl/strings/str_split.h"
#include "daemon/base/text.h"
#include "lib/profile/kinds.h"

namespace spind {
namespace {

std::string PathOf(const abi::WaitObject& object) {
  const std::vector<std::string> parts =
      absl::StrSplit(absl::string_view(object.path, sizeof(object.path)), '\0', absl::SkipEmpty());
  const char* start = object.path_start == abi::kPathFromRoot ? "/"
                      : object.path_start == abi::kPathCut    ? ".../"
                                                              : "";
  return BoundedText(fmt::format("{}{}", start, fmt::join(parts.rbegin(), parts.rend(), "/")));
}

// Empty for a socket that has no peer.
std::string PeerOf(const abi::WaitObject& object) {
  const bool v6 = object.kind == abi::kObjectIpv6;
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(v6 ? AF_INET6 : AF_INET, object.address, text.data(), text.size());
  if (object.port == 0) return "";
  return fmt::format(fmt::runtime(v6 ? "[{}]:{}" : "{}:{}"), text.data(), ntohs(object.port));
}

}  // namespace

Objects::Objects(const Slice& slice) {
  std::set<const Process*> processes;
  for (const auto& [key, sums] : slice.threads) {
    const Thread& thread = *key.first;
    const Process& process = *thread.process;
    if (thread.tid == 0) continue;
    threads_[{process.pid, thread.own_tid}] = &thread;
    if (thread.tid == process.pid) children_[{process.ppid, thread.own_tid}] = &thread;
    if (!processes.insert(&process).second) continue;
    for (const Channel& channel : process.channels) holders_.emplace(channel, &process);
  }
}

void Objects::AddHolders(Channel channel, const Process& waiter, v1::Object& message) const {
  constexpr size_t kMaxHolders = 16;
  std::map<pid_t, const Process*> holders;
  const auto [first, last] = holders_.equal_range(channel);
  for (auto holder = first; holder != last && holders.size() < kMaxHolders; ++holder) {
    // One that has exited since may have been the cause, but one that was gone already is not.
    if (holder->second->end.value_or(Instant::max()) >= waiter.channels_read)
      holders[holder->second->pid] = holder->second;
  }
  for (const auto& [pid, process] : holders) message.add_pids(pid);
  if (holders.size() > 1) holders.erase(waiter.pid);
  if (holders.empty()) return;
  message.set_name(fmt::format("{} {}{}", holders.begin()->second->comm, holders.begin()->first,
                               holders.size() > 1 ? " and others" : ""));
}

v1::Object Objects::Describe(const abi::WaitObject& object, const Process& waiter) const {
  using enum ObjectKind;
  constexpr std::array kKinds = {kUnknown, kLock, kMutex, kThread, kChild,  kPipe,
                                 kSocket,  kFile, kSet,   kSocket, kSocket, kTerminal};
  static_assert(kKinds.size() == abi::kObjectTerminal + 1);
  ObjectKind kind = kKinds.at(object.kind);
  v1::Object message;
  message.set_timed(object.timed != 0);
  message.set_several(object.several != 0);
  message.set_shared(object.shared != 0);
  message.set_writes(object.writes != 0);
  if (kind == kFile) message.set_name(PathOf(object));
  if (object.kind == abi::kObjectIpv4 || object.kind == abi::kObjectIpv6)
    message.set_name(PeerOf(object));
  if (kind == kPipe || object.kind == abi::kObjectLocalSocket)
    AddHolders({object.id, kind == kPipe && object.writes == 0}, waiter, message);
  if (kind == kMutex || kind == kThread || kind == kChild) {
    const auto& known = kind == kChild ? children_ : threads_;
    if (const auto found = known.find({waiter.pid, object.id}); found != known.end()) {
      const Thread& thread = *found->second;
      kind == kChild ? message.add_pids(thread.tid) : message.set_tid(thread.tid);
      message.set_name(fmt::format("{} {}", thread.comm, thread.tid));
    } else if (kind != kChild) {
      kind = kLock;
    }
  }
  message.set_kind(NameOf(kind));
  return message;
}

}  // namespace spind
