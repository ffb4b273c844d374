#include "client/views/places.h"

#include <fmt/format.h>

#include <set>

#include "client/views/table.h"
#include "lib/profile/landmarks.h"

namespace spinctl {
namespace {

constexpr double kShareOfWork = 0.03;
constexpr double kShareOfWall = 0.05;

std::string Wakers(const Profile& profile, const spind::v1::Wait& wait) {
  double woken_s = 0;
  for (const auto& waker : wait.woken_by()) woken_s += waker.seconds();
  if (wait.woken_by().empty() || woken_s < wait.seconds() / 4) return "";
  const spind::v1::Waker& first = wait.woken_by(0);
  // Many brief threads that were merged into one entry have no id.
  std::string text = first.tid() == 0 ? fmt::format("woken by brief threads of {}", first.comm())
                                      : fmt::format("woken by {} {}", first.comm(), first.tid());
  if (wait.woken_by_size() > 1) text += fmt::format(" (+{})", wait.woken_by_size() - 1);
  // In a profile with no path, `running` is of the whole window, and so says nothing of the wait.
  if (first.has_running() && profile.path().seconds() > 0)
    text += ", running " + Label(first.running(), true, false);
  return text;
}

bool IsOfMainThread(const Profile& profile, const spind::v1::Wait& wait) {
  return (wait.host().empty() || wait.host() == profile.host()) &&
         std::count(wait.tids().begin(), wait.tids().end(), profile.main_thread().pid()) > 0;
}

// Finds the main thread's wait that matches this part, and describes the threads that ended it.
std::string WakersOf(const Profile& profile, const spind::v1::Part& part) {
  const auto same = [](const spind::v1::Frame& a, const spind::v1::Frame& b) {
    return Label(a) == Label(b);
  };
  for (const spind::v1::Wait& wait : profile.waits()) {
    if (IsOfMainThread(profile, wait) && ReasonOf(wait) == ReasonOf(part) &&
        (same(wait.has_python() ? wait.python() : wait.frame(), part.frame()) ||
         same(wait.frame(), part.callee()))) {
      return Wakers(profile, wait);
    }
  }
  return "";
}

}  // namespace

std::string Imports(const spind::v1::MainThread& main) {
  constexpr size_t kMostImports = 4;
  std::vector<std::string> imports;
  for (const spind::v1::Import& one : main.imports()) {
    if (imports.size() < kMostImports && one.seconds() >= kShareOfWork * main.importing_s() &&
        !one.name().starts_with('('))
      imports.push_back(fmt::format("{} {}", one.name(), Duration(one.seconds())));
  }
  return imports.empty() ? "finding modules" : fmt::format("{}", fmt::join(imports, ", "));
}

std::string WorkPlaces(const Profile& profile, int max_rows, const Screen& screen) {
  Table table("rff", screen);
  int rows = 0;
  for (const spind::v1::Function& function : profile.functions()) {
    if (rows == max_rows || function.seconds() < kShareOfWork * profile.time().work_s()) break;
    const std::string where = function.has_python()
                                  ? "under " + Label(function.python())
                                  : std::string(spind::LibraryTitle(function.frame().library()));
    table.Add({Duration(function.seconds()), Label(function.frame()), where});
    ++rows;
  }
  return rows == 0 ? "" : "Work\n" + table.Render();
}

std::string LibraryShares(const Profile& profile, bool has_room, const Screen& screen) {
  constexpr double kShareOfLibrary = 0.05;
  const double work_s = profile.time().work_s();
  std::string line = "Work by library ";
  int shown = 0;
  bool lacks_names = false;
  for (const spind::v1::Library& library : profile.libraries()) {
    const std::string more = fmt::format("{}{} {}", shown == 0 ? " " : screen.Dot(),
                                         Printable(spind::LibraryTitle(library.path()), screen),
                                         Percent(library.seconds(), work_s));
    if (library.seconds() < kShareOfLibrary * work_s || WidthOf(line + more) > screen.columns)
      break;
    line += more;
    ++shown;
    lacks_names = lacks_names || spind::LacksManyNames(library, profile);
  }
  return shown > 1 && (has_room || lacks_names) ? line + "\n" : "";
}

std::string WaitPlaces(const Profile& profile, int max_rows, const Screen& screen) {
  Table table("rf", screen);
  std::set<std::pair<std::string_view, uint32_t>> active;
  for (const spind::ThreadOf& one : spind::NumberThreads(profile)) {
    if (one.thread == nullptr || spind::StandsBy(one)) continue;
    active.emplace(one.process->host(), one.thread->tid());
    active.emplace("", one.thread->tid());  // the first release gave waits no host
  }
  int rows = 0;
  for (const spind::v1::Wait& wait : profile.waits()) {
    if (rows == max_rows || wait.worker() || wait.seconds() < kShareOfWall * profile.wall_s())
      break;
    if (std::ranges::none_of(wait.tids(), [&](uint32_t tid) {
          return active.contains({wait.host(), tid});
        }))
      continue;
    if (wait.tids_size() == 1 && IsOfMainThread(profile, wait)) continue;
    std::string where = Label(wait.has_python() ? wait.python() : wait.frame());
    if (wait.has_python() && wait.has_frame()) where += ", in " + Label(wait.frame(), true, false);
    table.Add({Duration(wait.seconds()),
               fmt::format("{}: {}",
                           WaitText(State::kBlocked, ReasonOf(wait),
                                    wait.has_object() ? &wait.object() : nullptr),
                           where)});
    if (const std::string wakers = Wakers(profile, wait); !wakers.empty()) table.Add({"", wakers});
    ++rows;
  }
  return rows == 0 ? "" : "Blocked\n" + table.Render();
}

std::string DescribePart(const spind::v1::MainThread& main, const spind::v1::Part& part) {
  std::string what = StateText(StateOf(part), ReasonOf(part));
  if (StateOf(part) == State::kImport) what += ": " + Imports(main);
  if (part.has_frame()) what += ": " + Label(part.frame());
  if (part.has_callee()) what += ", in " + Label(part.callee(), true, false);
  return what;
}

std::string MainThreadPlaces(const Profile& profile, int max_rows, const Screen& screen) {
  const spind::v1::MainThread& main = profile.main_thread();
  Table table("rrf", screen);
  int rows = 0;
  for (const spind::v1::Part& part : main.parts()) {
    if (rows == max_rows || (rows > 0 && part.seconds() < kShareOfWork * main.lifetime_s())) break;
    table.Add({Duration(part.seconds()), Percent(part.seconds(), main.lifetime_s()),
               DescribePart(main, part)});
    if (const std::string wakers = WakersOf(profile, part); !wakers.empty())
      table.Add({"", "", wakers});
    ++rows;
  }
  if (rows == 0) return "";
  return (main.pid() == profile.pid() ? "Main thread"
                                      : fmt::format("Main thread of process {}", main.pid())) +
         "\n" + table.Render();
}

}  // namespace spinctl
