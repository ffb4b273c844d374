#pragma once

#include <cstdint>
#include <string_view>

namespace spind {

struct Character {
  char32_t code;
  size_t bytes;
  bool valid;
};

// The character that starts `text`, which must not be empty. An invalid one is one byte long.
inline Character FirstCharacter(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const Character single{lead, 1, lead < 0x80};
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return single;
  char32_t code = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto next = static_cast<uint8_t>(text[i]);
    if ((next & 0xc0) != 0x80) return single;
    code = code << 6 | (next & 0x3fU);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  const bool surrogate = code >= 0xd800 && code < 0xe000;
  return overlong || surrogate || code > 0x10ffff ? single : Character{code, length, true};
}

inline bool IsValidUtf8(std::string_view bytes) {
  while (!bytes.empty() && FirstCharacter(bytes).valid)
    bytes.remove_prefix(FirstCharacter(bytes).bytes);
  return bytes.empty();
}

}  // namespace spind
