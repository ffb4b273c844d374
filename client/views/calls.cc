#include "client/views/calls.h"

#include <fmt/format.h>

#include "client/views/call_gaps.h"
#include "client/views/caveats.h"
#include "client/views/table.h"
#include "client/views/timed.h"

namespace spinctl {
namespace {

namespace v1 = spind::v1;

constexpr int kShapesOfRoutine = 8;

// Time is sampled, so a call that no sample hit has none.
template <typename Message>
std::string TimeOf(const Message& message) {
  return message.seconds() > 0 ? Duration(message.seconds()) : "-";
}

template <typename Message>
std::string RateOf(const Message& message) {
  return message.gflops() > 0
             ? fmt::format("{:.{}f}", message.gflops(), message.gflops() < 10 ? 2 : 1)
             : "-";
}

template <typename Message>
void AddRow(Table& table, std::string routine, std::string count, const Message& part,
            std::string shape) {
  std::string caller = part.callers().empty() ? "" : Label(part.callers(0).frame());
  if (part.callers_size() > 1) caller += fmt::format(" (+{})", part.callers_size() - 1);
  table.Add(
      {std::move(routine), std::move(count), std::move(shape), TimeOf(part), RateOf(part), caller});
}

void AddShapes(const v1::Call& call, const CallGaps& gaps, Table& table) {
  uint64_t rest = call.count();
  const int shown = std::min(kShapesOfRoutine, call.shapes_size());
  for (int i = 0; i < shown; ++i) {
    AddRow(table, "", gaps.CountOf(call, call.shapes(i).count()), call.shapes(i),
           spind::ShapeText(call.shapes(i)));
    rest -= std::min(rest, call.shapes(i).count());
  }
  if (shown < call.shapes_size()) {
    table.Add({"", gaps.CountOf(call, rest), Count(call.shapes_size() - shown) + " others"});
  } else if (rest > 0 && !call.estimated()) {
    table.Add({"", gaps.CountOf(call, rest), "unknown"});
  }
}

}  // namespace

std::string CallSummary(const Profile& profile, int max_rows, const Screen& screen) {
  if (profile.calls().empty() || max_rows <= 0) return "";
  const CallGaps gaps(profile);
  Table table("lrfrr", screen);
  int shown = std::min(max_rows, profile.calls_size());
  while (shown > 1 && profile.calls(shown - 1).seconds() < 0.01 * profile.calls(0).seconds())
    --shown;
  for (int i = 0; i < shown; ++i) {
    const v1::Call& call = profile.calls(i);
    std::string shapes = call.shapes().empty() ? "" : spind::ShapeText(call.shapes(0));
    if (call.shapes_size() > 1) shapes += " and " + Plural(call.shapes_size() - 1, "other shape");
    table.Add({call.routine(),
               gaps.CountOf(call, call.count()) + (call.count() == 1 ? " call " : " calls"), shapes,
               call.seconds() > 0 ? Duration(call.seconds()) : "",
               call.gflops() > 0 ? RateOf(call) + " GFLOP/s" : ""});
  }
  const int more = profile.calls_size() - shown;
  return fmt::format(
      "BLAS and LAPACK{}\n{}",
      more > 0 ? fmt::format(" (`spinctl calls` has {})", Plural(more, "more routine")) : "",
      table.Render());
}

std::string CallsView(const Profile& profile, const Screen& screen) {
  const CallGaps gaps(profile);
  Table table("lrlrrf", screen);
  table.Add({"ROUTINE", "CALLS", "M x N x K", "CPU", "GFLOP/S", "CALLED FROM"});
  for (const v1::Call& call : profile.calls()) {
    const bool one_shape = call.shapes_size() == 1 && call.shapes(0).count() == call.count();
    AddRow(table, call.routine(), gaps.CountOf(call, call.count()), call,
           one_shape ? spind::ShapeText(call.shapes(0)) : "");
    if (!one_shape && !call.shapes().empty()) AddShapes(call, gaps, table);
  }
  const char* none = gaps.any()
                         ? "No BLAS or LAPACK call was counted, but some may have been made.\n"
                         : "No BLAS or LAPACK call was seen.\n";
  if (!profile.timed().empty() && !gaps.any()) none = "";
  return Paragraphs({Headline(profile, "{} wall", screen), TimedTable(profile, INT32_MAX, screen),
                     TimedDetails(profile, screen), profile.calls().empty() ? none : table.Render(),
                     Notes(CallCaveats(profile, true), screen)});
}

}  // namespace spinctl
