// Messages over a SOCK_SEQPACKET socket, each with at most one descriptor.
#pragma once

#include <string>
#include <string_view>

#include "lib/base/fd.h"

namespace spind {

inline constexpr size_t kMaxPacketBytes = 192 << 10;

struct Packet {
  std::string bytes;
  Fd file;
};

// `file` may be -1.
absl::Status SendPacket(int socket, std::string_view bytes, int file);

// Returns kUnavailable if a non-blocking socket has no packet yet.
absl::StatusOr<Packet> ReceivePacket(int socket, bool accept_file);

}  // namespace spind
