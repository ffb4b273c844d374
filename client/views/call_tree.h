#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "client/views/text.h"

namespace spinctl {

struct TreeOptions {
  enum class Order { kTopDown, kBottomUp, kFlat };

  Order order = Order::kTopDown;
  bool lines = false;
  bool libraries = false;
  bool whole_names = false;
  bool python = false;  // hide the interpreter's own frames, and the kernel's
  std::vector<std::string> states;
  std::string thread;    // a tid, or part of a name
  std::string function;  // part of a name
  double min_percent = 1;
};

struct CallTree {
  double total() const { return by_state[0] + by_state[1] + by_state[2] + by_state[3]; }

  std::array<double, kStates.size()> by_state{};
  double self = 0;
  std::map<std::string, CallTree> children;
};

// `text` is a tid, or part of a name.
bool IsNamedBy(const spind::v1::Thread& thread, const std::string& text);

// If a stack has Python frames, drops the interpreter's frames and the frames that start the
// interpreter. Returns whether the stack has Python frames.
bool HideInterpreter(std::vector<const spind::v1::Frame*>& frames);

// The root has all the time that the filters let through. A flat tree has one level, in which a
// recursive function counts once.
CallTree BuildCallTree(const spind::v1::Profile& profile, const TreeOptions& options);

}  // namespace spinctl
