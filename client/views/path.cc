#include "client/views/path.h"

#include <fmt/format.h>

#include "client/views/caveats.h"
#include "client/views/findings.h"
#include "client/views/places.h"
#include "client/views/table.h"

namespace spinctl {
namespace {

using spind::v1::PathPart;

bool IsMostlyInferred(const PathPart& part) { return part.inferred_s() > part.seconds() / 2; }

std::string Basis(const spind::v1::Path& path) {
  constexpr double kWorthAWord = 0.02;
  std::vector<std::string> parts;
  if (path.inferred_s() >= kWorthAWord * path.seconds())
    parts.push_back(Percent(path.inferred_s(), path.seconds()) + " inferred, marked ~");
  if (path.unknown_s() >= kWorthAWord * path.seconds())
    parts.push_back(Percent(path.unknown_s(), path.seconds()) + " unknown");
  return parts.empty() ? "" : fmt::format(" ({})", fmt::join(parts, "; "));
}

std::string ShareOf(const PathPart& part, double whole_s) {
  return (IsMostlyInferred(part) ? "~" : "") + Percent(part.seconds(), whole_s);
}

std::string Explanation(const Profile& profile, const PathPart& part, const Screen& screen) {
  constexpr int kIndent = 16;
  const auto wrap = [&](const std::string& words, int indent) {
    return Wrap(Printable(words, screen), screen.columns, indent, indent + 2);
  };
  std::string text =
      fmt::format("{:>8} {:>5}  ", Duration(part.seconds()), ShareOf(part, profile.wall_s())) +
      wrap(spind::Doing(part, part.callers_size()) +
               (part.threads() > 1 ? fmt::format(" [{} threads]", part.threads())
                : part.tid() != 0  ? fmt::format(" [{}]", part.tid())
                                   : ""),
           kIndent)
          .substr(kIndent);
  for (int i = part.waits_size() - 1; i >= 0; --i) {
    const PathPart& wait = part.waits(i);
    const bool partly = i + 1 == part.waits_size() && wait.seconds() < 0.9 * part.seconds();
    text += wrap(fmt::format("{} {}{}", screen.unicode ? "←" : "<-",
                             partly ? fmt::format("for {}, ", Duration(wait.seconds())) : "",
                             spind::Doing(wait)),
                 kIndent);
  }
  return text;
}

}  // namespace

std::string DescribePart(const Profile& profile, const PathPart& part, int width) {
  std::string state = spind::StateOfPart(part);
  if (StateOf(part) == State::kImport && part.pid() == profile.main_thread().pid())
    return state + ": " + Imports(profile.main_thread());
  if (!part.has_frame() && !part.has_callee()) return state;
  const auto fits = [&](int callers) {
    return std::cmp_less_equal(state.size() + 2 + spind::PlaceOf(part, callers).size(), width);
  };
  if (!fits(0) && KindOf(part.object()) == spind::ObjectKind::kFile) {
    PathPart shorter = part;
    shorter.mutable_object()->set_name(std::string(FileName(part.object().name())));
    state = spind::StateOfPart(shorter);
  }
  return state + ": " + spind::PlaceOf(part, !spind::IsPython(part.frame()) && fits(1) ? 1 : 0);
}

std::string DescribeFork(const spind::v1::Fork& fork) {
  constexpr size_t kMostBranches = 4;
  std::vector<std::string> branches;
  for (const spind::v1::Caller& branch : fork.branches()) {
    if (branches.size() < kMostBranches)
      branches.push_back(spind::ShortName(branch.frame().name()) + " " +
                         Percent(branch.seconds(), fork.seconds()));
  }
  if (branches.empty()) return "";
  return fmt::format("{}{}",
                     fork.has_frame() ? spind::ShortName(fork.frame().name()) + " calls " : "",
                     fmt::join(branches, ", "));
}

std::string WallPlaces(const Profile& profile, int max_rows, const Screen& screen) {
  constexpr double kWorthARow = 0.03;
  constexpr int kFiguresWidth = 17;
  if (!HasPath(profile)) return MainThreadPlaces(profile, max_rows, screen);
  const spind::v1::Path& path = profile.path();
  std::vector<const PathPart*> shown;
  int who_width = 0;
  for (const PathPart& part : path.parts()) {
    if (std::ssize(shown) == max_rows ||
        (!shown.empty() && part.seconds() < kWorthARow * path.seconds()))
      break;
    shown.push_back(&part);
    if (part.tid() != profile.pid() || part.threads() > 1 || !part.host().empty() || who_width > 0)
      who_width = std::max<int>(who_width, static_cast<int>(part.who().size()) + 2);
  }
  if (shown.empty()) return "";
  Table table(who_width > 0 ? "rrlf" : "rrf", screen);
  for (const PathPart* part : shown) {
    std::vector<std::string> cells = {Duration(part->seconds()), ShareOf(*part, path.seconds())};
    if (who_width > 0) cells.push_back(part->who());
    cells.push_back(DescribePart(profile, *part, screen.columns - kFiguresWidth - who_width));
    table.Add(cells);
  }
  const std::string fork = max_rows > 2 ? DescribeFork(profile.fork()) : "";
  return "Where the wall time went" + Basis(path) + "\n" + table.Render() +
         (fork.empty() ? "" : Wrap(Printable(fork, screen), screen.columns, 2, 4));
}

std::string WhyView(const Profile& profile, const Screen& screen) {
  constexpr double kWorthAPart = 0.01;
  const spind::v1::Path& path = profile.path();
  std::string text = "Where the wall time went" + Basis(path) + "\n";
  double rest_s = path.seconds();
  bool has_chain = false;
  for (const PathPart& part : path.parts()) {
    if (part.seconds() < kWorthAPart * path.seconds()) break;
    text += Explanation(profile, part, screen);
    rest_s -= part.seconds();
    has_chain = has_chain || !part.waits().empty();
  }
  if (rest_s >= kWorthAPart * path.seconds())
    text += fmt::format("{:>8} {:>5}  in smaller parts; `spinctl tree --path` has them all\n",
                        Duration(rest_s), Percent(rest_s, profile.wall_s()));
  if (has_chain) text += "A line with an arrow was waiting for the line above it.\n";
  if (!HasPath(profile))
    text = Wrap(kNoPathNote, screen.columns, 0, 0) +
           MainThreadPlaces(profile, profile.main_thread().parts_size(), screen);
  return Paragraphs({Headline(profile, "{} wall", screen),
                     spind::IsStuck(profile) ? Diagnosis(profile, 1, screen, false) : "", text,
                     Notes(StackCaveats(profile), screen)});
}

}  // namespace spinctl
