#include "client/views/places.h"

#include <fmt/format.h>

#include "absl/strings/str_replace.h"
#include "client/views/frames.h"
#include "client/views/table.h"
#include "proto/common/stacks.h"

namespace spinctl {
namespace {

constexpr double kShareOfWork = 0.03;
constexpr double kShareOfWall = 0.05;

std::string Wakers(const spind::v1::Wait& wait) {
  double woken_s = 0;
  for (const auto& waker : wait.woken_by()) woken_s += waker.seconds();
  if (wait.woken_by().empty() || woken_s < wait.seconds() / 4) return "";
  const spind::v1::Waker& first = wait.woken_by(0);
  std::string text = fmt::format("woken by {} {}", first.comm(), first.tid());
  if (wait.woken_by_size() > 1) text += fmt::format(" (+{})", wait.woken_by_size() - 1);
  // A process that ends a wait for a child may have left all the work to its own children.
  if (first.has_running() && wait.reason() != "child")
    text += ", running " + Label(first.running(), true, false);
  return text;
}

}  // namespace

std::string WorkPlaces(const Profile& profile, int max_rows, const Screen& screen) {
  Table table("rff", screen);
  int rows = 0;
  for (const spind::v1::Function& function : profile.functions()) {
    if (rows == max_rows || function.seconds() < kShareOfWork * profile.time().work_s()) break;
    const std::string where = function.has_python()
                                  ? "under " + Label(function.python())
                                  : std::string(FileName(function.frame().library()));
    table.Add({Duration(function.seconds()), Label(function.frame()), where});
    ++rows;
  }
  return rows == 0 ? "" : "Work\n" + table.Render();
}

std::string WaitPlaces(const Profile& profile, int max_rows, const Screen& screen) {
  Table table("rf", screen);
  int rows = 0;
  for (const spind::v1::Wait& wait : profile.waits()) {
    if (rows == max_rows || wait.worker() || wait.seconds() < kShareOfWall * profile.wall_s())
      break;
    std::string where = Label(wait.has_python() ? wait.python() : wait.frame());
    if (wait.has_python() && wait.has_frame()) where += ", in " + Label(wait.frame(), true, false);
    table.Add({Duration(wait.seconds()),
               fmt::format("{}: {}", absl::StrReplaceAll(wait.reason(), {{"_", " "}}), where)});
    if (const std::string wakers = Wakers(wait); !wakers.empty()) table.Add({"", wakers});
    ++rows;
  }
  return rows == 0 ? "" : "Blocked\n" + table.Render();
}

std::string PoolOrigin(const Profile& profile, std::string_view library) {
  for (const spind::v1::Pool& pool : profile.pools()) {
    if (pool.frame().library() != library) continue;
    if (!pool.imports().empty()) return fmt::format("`import {}`", pool.imports(0));
    const auto& frames = pool.created_by();
    const auto line = std::find_if(frames.rbegin(), frames.rend(), spind::IsPython);
    if (line != frames.rend()) return Label(*line);
  }
  return "";
}

}  // namespace spinctl
