// The words and shapes that all views share.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace spinctl {

struct Screen {
  // What the terminal behind `fd` offers. Anything else counts as 80 columns, and endless.
  static Screen Of(int fd);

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

std::string Duration(double seconds);
std::string Percent(double part, double whole);
std::string Count(uint64_t count);
std::string Plural(uint64_t count, std::string_view one, std::string_view many = {});
std::string Bar(double part, double whole, int width, const Screen& screen);
std::string_view FileName(std::string_view path);

}  // namespace spinctl
