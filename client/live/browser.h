#pragma once

#include <map>
#include <set>

#include "client/live/rows.h"

namespace spinctl {

// Where the user is and has been, and the rows that are listed there.
class Browser {
 public:
  struct Level {
    Place place;
    std::optional<Profile> profile;
    std::vector<Row> rows;
    // A row's key, so that the cursor follows the row. Empty for the first row.
    std::string selected;
    std::string filter;
    // Groups that the user has opened or shut, against their default.
    std::set<std::string> toggled;
    std::map<std::string, std::deque<Shares>> trends;
    int top = 0;
  };
  struct Listed {
    const Row* row;
    int depth;
    bool open;
  };

  explicit Browser(Place start) : levels_{{std::move(start)}} {}

  const std::vector<Level>& levels() const { return levels_; }
  const Level& level() const { return levels_.back(); }
  const std::vector<Listed>& listed() const { return listed_; }
  int cursor() const;
  std::string_view order() const { return kOrders[order_]; }

  void Show(Profile profile);
  void Move(int rows);
  // Scrolls so that the cursor is among `height` rows, and returns the first of them.
  int Scroll(int height);
  void NextOrder();
  void SetFilter(std::string filter);
  void Toggle();
  // These say whether the place has changed.
  bool Enter();
  bool Leave();

 private:
  void Rebuild();
  void List(const std::vector<Row>& rows, int depth);

  std::vector<Level> levels_;
  std::vector<Listed> listed_;
  size_t order_ = 0;
};

Shares SharesOf(const Row& row);

}  // namespace spinctl
