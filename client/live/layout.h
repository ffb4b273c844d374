#pragma once

#include "client/live/browser.h"

namespace spinctl {

// What is on the screen besides the profile.
struct Chrome {
  bool paused = false;
  bool helping = false;
  bool filtering = false;
  std::string trouble;  // why there is no fresh profile
  std::string notice;
};

// One line for each of the screen's rows.
std::vector<Line> LayOut(Browser& browser, const Chrome& chrome, const Screen& screen);

}  // namespace spinctl
