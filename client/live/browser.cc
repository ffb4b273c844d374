#include "client/live/browser.h"

namespace spinctl {
namespace {

constexpr size_t kLongestTrend = 60;
constexpr size_t kLargestOpenGroup = 8;

using Trends = std::map<std::string, std::deque<Shares>>;

void ExtendTrends(const std::vector<Row>& rows, Trends& before, Trends& after) {
  for (const Row& row : rows) {
    std::deque<Shares>& trend = after[row.key] = std::move(before[row.key]);
    trend.push_back(SharesOf(row));
    if (trend.size() > kLongestTrend) trend.pop_front();
    ExtendTrends(row.members, before, after);
  }
}

}  // namespace

Shares SharesOf(const Row& row) {
  Shares shares = ByState(row.time);
  for (double& share : shares) share = row.whole_s > 0 ? share / row.whole_s : 0;
  return shares;
}

int Browser::cursor() const {
  const auto found = std::find_if(listed_.begin(), listed_.end(), [&](const Listed& one) {
    return one.row->key == level().selected;
  });
  return found == listed_.end() ? 0 : static_cast<int>(found - listed_.begin());
}

void Browser::Show(Profile profile) {
  Level& level = levels_.back();
  Trends trends;
  ExtendTrends(RowsOf(level.place, level.profile.emplace(std::move(profile))), level.trends,
               trends);
  level.trends = std::move(trends);
  Rebuild();
}

void Browser::Rebuild() {
  Level& level = levels_.back();
  level.rows = level.profile ? RowsOf(level.place, *level.profile) : std::vector<Row>();
  if (!level.filter.empty()) Filter(level.rows, level.filter);
  if (level.place.kind < Place::Kind::kStack) Sort(level.rows, order_);
  listed_.clear();
  List(level.rows, 0);
}

void Browser::List(const std::vector<Row>& rows, int depth) {
  for (const Row& row : rows) {
    const bool open = (row.members.size() <= kLargestOpenGroup || !level().filter.empty()) !=
                      level().toggled.contains(row.key);
    listed_.push_back({&row, depth, open});
    if (open) List(row.members, depth + 1);
  }
}

void Browser::Move(int rows) {
  if (!listed_.empty())
    levels_.back().selected =
        listed_[std::clamp<int64_t>(int64_t{cursor()} + rows, 0, std::ssize(listed_) - 1)].row->key;
}

int Browser::Scroll(int height) {
  int& top = levels_.back().top;
  top = std::clamp(std::min(top, static_cast<int>(listed_.size()) - height), cursor() - height + 1,
                   cursor());
  return top = std::max(0, top);
}

void Browser::NextOrder() {
  order_ = (order_ + 1) % kOrders.size();
  Rebuild();
}

void Browser::SetFilter(std::string filter) {
  levels_.back().filter = std::move(filter);
  Rebuild();
}

void Browser::Toggle() {
  if (listed_.empty()) return;
  Level& level = levels_.back();
  level.selected = listed_[cursor()].row->key;
  if (level.toggled.erase(level.selected) == 0) level.toggled.insert(level.selected);
  Rebuild();
}

bool Browser::Enter() {
  if (listed_.empty()) return false;
  const std::optional<Place> place = listed_[cursor()].row->leads_to;
  if (!place) return Toggle(), false;
  Move(0);
  Level next{*place};
  // A stack's view keeps the profile that the stack came from.
  if (place->kind >= Place::Kind::kStack) next.profile = level().profile;
  levels_.push_back(std::move(next));
  Rebuild();
  return true;
}

bool Browser::Leave() {
  if (levels_.size() == 1) return false;
  levels_.pop_back();
  Rebuild();
  return true;
}

}  // namespace spinctl
