#include <fmt/format.h>

#include <map>

#include "client/views/table.h"
#include "client/views/workload.h"

namespace spinctl {
namespace {

namespace v1 = spind::v1;

constexpr int kMostTreeRows = 30;
constexpr int kDeepestBranch = 12;

// A process, or one of its other threads.
struct Member {
  std::string name;
  std::string end;  // how it ended
  uint32_t id;
  uint64_t count;
  double start_s, end_s, cpu_s;
  uint32_t last_cpu;
  std::vector<size_t> children;
};

std::string EndOf(const v1::Process& process) {
  if (!process.exited()) return "running";
  return process.exit_signal() != 0 ? fmt::format("signal {}", process.exit_signal())
                                    : std::to_string(process.exit_status());
}

// A root's name also gives its host and step.
std::string NameInTree(const v1::Process& process, bool is_root) {
  if (!is_root) return process.comm();
  return OnHost(process, process.comm()) +
         (process.step().empty() ? "" : " (step " + process.step() + ")");
}

// Member 0 is an artificial root. A parent comes before its children, so there is no cycle.
std::vector<Member> ListMembers(const Profile& profile) {
  std::vector<Member> members(1);
  std::map<std::pair<std::string_view, uint32_t>, size_t> latest;
  for (const v1::Process& process : profile.processes()) {
    const size_t index = members.size();
    members[latest[{process.host(), process.ppid()}]].children.push_back(index);
    if (process.pid() != 0) latest[{process.host(), process.pid()}] = index;
    members.push_back({NameInTree(process, latest.at({process.host(), process.ppid()}) == 0),
                       EndOf(process), process.pid(), process.pid() == 0 ? process.folded() : 1,
                       process.start_s(), process.end_s(), CpuSeconds(process.time())});
    uint64_t mains = process.pid() == 0 ? process.folded() : 0;
    for (const v1::Thread& thread : process.threads()) {
      uint64_t count = thread.tid() == 0 ? thread.folded() : 1;
      if (thread.tid() == process.pid()) {
        members[index].last_cpu = thread.last_cpu();
        const uint64_t taken = process.pid() == 0 ? std::min(mains, count) : count;
        mains -= std::min(mains, taken);
        if ((count -= taken) == 0) continue;
      }
      members[index].children.push_back(members.size());
      members.push_back(
          {"{" + thread.comm() + "}", thread.exited() ? "" : "running", thread.tid(), count,
           thread.start_s(),
           std::max(thread.end_s(), thread.tid() == 0 ? 0 : thread.start_s() + thread.lifetime_s()),
           CpuSeconds(thread.time()), thread.last_cpu()});
    }
  }
  return members;
}

class ProcessPrinter {
 public:
  ProcessPrinter(const Profile& profile, bool all, const Screen& screen)
      : members_(ListMembers(profile)), all_(all), screen_(screen), table_("rrrrrf", screen) {
    table_.Add({"START", "FINISH", "CPU", "LAST ON", "EXIT", "PROCESS OR {THREAD}"});
    // We do not recurse, since a job can make its tree as deep as it likes.
    Push(members_[0].children, "", 0);
    while (!pending_.empty()) {
      const Group group = std::move(pending_.back());
      pending_.pop_back();
      Print(group);
    }
  }

  std::string Text() const {
    const int more = all_ ? 0 : rows_ - kMostTreeRows;
    return table_.Render() +
           (more > 0 ? fmt::format("  and {}; --all lists every one\n", Plural(more, "more line"))
                     : "");
  }

 private:
  struct Group {
    std::vector<size_t> members;
    std::string indent;
    int depth;
    bool last;
  };

  // Siblings that have the same name and ended the same way share a row. Their children are then
  // grouped together too.
  void Push(const std::vector<size_t>& siblings, const std::string& indent, int depth) {
    std::vector<Group> groups;
    std::map<std::tuple<std::string_view, std::string_view, size_t>, size_t> places;
    for (const size_t index : siblings) {
      const Member& member = members_[index];
      const auto [place, is_new] =
          places.try_emplace({member.name, member.end, all_ ? index : 0}, groups.size());
      if (is_new) groups.push_back({{}, indent, depth, false});
      groups[place->second].members.push_back(index);
    }
    if (!groups.empty()) groups.back().last = true;
    pending_.insert(pending_.end(), groups.rbegin(), groups.rend());
  }

  void Print(const Group& group) {
    Member sum = members_[group.members[0]];
    for (size_t i = 1; i < group.members.size(); ++i) {
      const Member& one = members_[group.members[i]];
      sum.count += one.count;
      sum.cpu_s += one.cpu_s;
      sum.start_s = std::min(sum.start_s, one.start_s);
      sum.end_s = std::max(sum.end_s, one.end_s);
      sum.children.insert(sum.children.end(), one.children.begin(), one.children.end());
    }
    const bool single = sum.count == 1 && sum.id != 0;
    const bool unicode = screen_.unicode;
    const std::string corner = group.depth == 0 ? ""
                               : unicode        ? (group.last ? "└ " : "├ ")
                                                : (group.last ? "` " : "+ ");
    if (++rows_ <= kMostTreeRows || all_) {
      table_.Add({Duration(sum.start_s), Duration(sum.end_s), Duration(sum.cpu_s),
                  single ? std::to_string(sum.last_cpu) : "", sum.end,
                  group.indent + corner + sum.name +
                      (single ? fmt::format(" {}", sum.id) : " x " + Count(sum.count))});
    }
    const char* below = group.depth == 0 || group.depth > kDeepestBranch ? ""
                        : group.last                                     ? "  "
                        : unicode                                        ? "│ "
                                                                         : "| ";
    Push(sum.children, group.indent + below, group.depth + 1);
  }

  const std::vector<Member> members_;
  const bool all_;
  const Screen screen_;
  Table table_;
  std::vector<Group> pending_;
  int rows_ = 0;
};

}  // namespace

std::string ProcessTree(const Profile& profile, bool all, const Screen& screen) {
  return ProcessPrinter(profile, all, screen).Text();
}

}  // namespace spinctl
