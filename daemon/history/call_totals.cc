#include "daemon/history/call_totals.h"

#include <algorithm>
#include <cmath>

namespace spind {
namespace {

template <typename Messages>
void SortByCount(Messages& messages) {
  std::stable_sort(messages.pointer_begin(), messages.pointer_end(),
                   [](const auto* a, const auto* b) { return a->count() > b->count(); });
}

}  // namespace

void CallTotals::Add(const ThreadSums& sums) {
  for (const auto& [key, count] : sums.calls) {
    Total& total = routines_[key.routine];
    total.count.counted += count.counted;
    total.count.estimated += count.estimated;
    if (key.shape) total.shapes[*key.shape] += count.counted;
  }
}

void CallTotals::WriteTo(v1::Profile& profile) const {
  for (const auto& [routine, total] : routines_) {
    v1::Call& call = *profile.add_calls();
    call.set_routine(Routines()[routine].name);
    call.set_counted(total.count.counted);
    call.set_count(total.count.counted + std::llround(total.count.estimated));
    call.set_estimated(total.count.estimated > 0);
    // The calls that were not seen are taken to have the same shapes as those that were.
    const double scale = static_cast<double>(call.count()) /
                         static_cast<double>(std::max<uint64_t>(1, call.counted()));
    for (const auto& [dimensions, count] : total.shapes) {
      v1::Shape& shape = *call.add_shapes();
      shape.set_m(dimensions[0]);
      shape.set_n(dimensions[1]);
      shape.set_k(dimensions[2]);
      shape.set_count(std::llround(static_cast<double>(count) * scale));
    }
    SortByCount(*call.mutable_shapes());
  }
  SortByCount(*profile.mutable_calls());
}

}  // namespace spind
