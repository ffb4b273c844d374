#include "daemon/resolve/python_code.h"

#include <algorithm>
#include <cstring>

#include "daemon/base/text.h"

namespace spind {
namespace {

constexpr uint32_t kMaxLine = 1 << 24;

std::string DecodeText(const abi::PythonText& text) {
  if (text.width != 1 && text.width != 2 && text.width != 4) return "?";
  std::string bytes;
  for (size_t at = 0; at + text.width <= std::min<size_t>(text.bytes, sizeof(text.data));
       at += text.width) {
    uint32_t code = 0;
    std::memcpy(&code, text.data + at, text.width);
    const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    bytes += static_cast<char>(more == 0 ? code : (0xff80U >> more) | code >> (6 * more));
    for (int i = more - 1; i >= 0; --i) bytes += static_cast<char>(0x80 | (code >> (6 * i) & 0x3f));
  }
  return BoundedText(bytes);
}

// Each byte holds six bits, with the lowest bits first. The lowest bit of the result is the sign.
uint32_t TakeSignedVarint(std::string_view& table) {
  uint32_t value = 0;
  for (int shift = 0; !table.empty() && shift < 30; shift += 6) {
    const auto byte = static_cast<uint8_t>(table[0]);
    table.remove_prefix(1);
    value |= (byte & 0x3fU) << shift;
    if ((byte & 0x40) == 0) break;
  }
  return (value & 1) != 0 ? -(value >> 1) : value >> 1;
}

}  // namespace

PythonCode::PythonCode(const AnnouncedCode& code)
    : name_(DecodeText(code.head.name)),
      file_(DecodeText(code.head.file)),
      first_line_(code.head.first_line) {
  if (code.head.minor >= 11) {
    DecodeLocations(code.line_table);
  } else if (code.head.minor == 10) {
    DecodeRanges(code.line_table);
  } else {
    DecodeIncrements(code.line_table);
  }
}

// Lines wrap around as unsigned numbers, so a table that makes no sense gives no line.
void PythonCode::AddRun(uint32_t bytes, uint32_t line) {
  if (line > kMaxLine) line = 0;
  const uint32_t end = (runs_.empty() ? 0 : runs_.back().end) + bytes;
  if (!runs_.empty() && runs_.back().line == line) runs_.pop_back();
  runs_.push_back({end, line});
}

// Up to Python 3.9, the table holds pairs of a step in the code and a step in the line number.
void PythonCode::DecodeIncrements(std::string_view table) {
  uint32_t line = first_line_;
  for (size_t at = 0; at + 1 < table.size(); at += 2) {
    AddRun(static_cast<uint8_t>(table[at]), line);
    line += static_cast<int8_t>(table[at + 1]);
  }
  if (table.size() < abi::kMaxLineTable) AddRun(INT32_MAX, line);
}

// In 3.10, each pair holds a length of code and the step to its line. A step of -128 means no line.
void PythonCode::DecodeRanges(std::string_view table) {
  uint32_t line = first_line_;
  for (size_t at = 0; at + 1 < table.size(); at += 2) {
    const bool none = static_cast<int8_t>(table[at + 1]) == INT8_MIN;
    if (!none) line += static_cast<int8_t>(table[at + 1]);
    AddRun(static_cast<uint8_t>(table[at]), none ? 0 : line);
  }
}

// From 3.11, the first byte of each entry holds a form and a length. No other byte has its top bit
// set.
void PythonCode::DecodeLocations(std::string_view table) {
  enum Form { kSameLine = 10, kTwoLinesOn = 12, kNoColumns = 13, kLong = 14, kNone = 15 };
  uint32_t line = first_line_;
  while (!table.empty()) {
    const auto first = static_cast<uint8_t>(table[0]);
    table.remove_prefix(1);
    if ((first & 0x80) == 0) continue;
    const int form = first >> 3 & 15;
    if (form >= kSameLine && form <= kTwoLinesOn) line += form - kSameLine;
    if (form == kNoColumns || form == kLong) line += TakeSignedVarint(table);
    AddRun(2 * ((first & 7) + 1), form == kNone ? 0 : line);
  }
}

uint32_t PythonCode::LineAt(int64_t instruction) const {
  if (instruction < 0) return first_line_;  // the frame has not started to run
  const auto run = std::partition_point(runs_.begin(), runs_.end(),
                                        [&](const Run& r) { return r.end <= instruction; });
  return run == runs_.end() ? 0 : run->line;
}

size_t PythonCode::bytes() const {
  return sizeof(*this) + name_.capacity() + file_.capacity() + runs_.capacity() * sizeof(Run);
}

}  // namespace spind
