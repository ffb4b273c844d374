#pragma once

#include <memory>

#include "client/live/line.h"
#include "lib/base/status.h"

struct screen;  // NOLINT(readability-identifier-naming): ncurses's

namespace spinctl {

// A byte of text, or one of these.
enum Key {
  kNoKey = -1,
  kEscape = 27,
  kUp = 256,
  kDown,
  kLeft,
  kRight,
  kPageUp,
  kPageDown,
  kHome,
  kEnd,
  kEnter,
  kErase,
  kResized,
  kHelp
};

// The whole screen, through ncurses. The terminal is restored however the program ends, except by
// SIGKILL. Only one Terminal may exist.
class Terminal {
 public:
  // Fails where the terminal cannot move its cursor.
  static absl::StatusOr<std::unique_ptr<Terminal>> Open();
  ~Terminal();

  Screen size() const;
  void Draw(const std::vector<Line>& lines) const;
  // Waits a moment for a key. Returns kNoKey if none comes.
  static int ReadKey();
  // The signal that has asked the program to end, or 0. A lost terminal counts as SIGHUP.
  static int StopSignal();

 private:
  screen* screen_ = nullptr;
  bool unicode_ = false;
  bool colours_ = false;
};

}  // namespace spinctl
