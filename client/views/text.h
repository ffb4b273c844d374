// The words and shapes that all views share.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "lib/profile/words.h"

namespace spinctl {

using spind::Bytes;
using spind::Count;
using spind::Duration;
using spind::FileName;
using spind::FrameKind;
using spind::KindOf;
using spind::kStates;
using spind::Label;
using spind::NameOf;
using spind::Percent;
using spind::Plural;
using spind::ReasonOf;
using spind::RuntimeTitle;
using spind::SpinKind;
using spind::State;
using spind::StateOf;
using spind::StateText;
using spind::WaitReason;
using spind::WaitText;

struct Screen {
  // Describes the terminal behind `fd`. Any other file gets 80 columns and unlimited rows.
  static Screen Of(int fd);

  bool IsTerminal() const { return rows != INT32_MAX; }
  std::string_view Dot() const { return unicode ? " · " : ", "; }

  int columns = 80;
  int rows = INT32_MAX;
  bool unicode = false;
};

// A job's text, made harmless: control characters and the like are written as escapes.
std::string Printable(std::string_view text, const Screen& screen);

// These take printable text.
int WidthOf(std::string_view text);
std::string Clip(std::string_view text, int width, const Screen& screen);
std::string Wrap(std::string_view text, int width, int first_indent, int indent);

std::string Bar(double part, double whole, int width, const Screen& screen);

}  // namespace spinctl
