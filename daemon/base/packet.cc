#include "daemon/base/packet.h"

#include <sys/socket.h>

#include <array>
#include <cstring>
#include <memory>

namespace spind {
namespace {

// An empty packet would look like the end of the stream, so each starts with this byte.
constexpr char kMarker = 'P';

struct alignas(cmsghdr) FileSpace {
  std::array<char, CMSG_SPACE(sizeof(int))> bytes{};
};

}  // namespace

absl::Status SendPacket(int socket, std::string_view bytes, int file) {
  std::string framed = kMarker + std::string(bytes);
  iovec part{framed.data(), framed.size()};
  msghdr message{.msg_iov = &part, .msg_iovlen = 1};
  FileSpace space;
  if (file >= 0) {
    message.msg_control = &space;
    message.msg_controllen = sizeof(space);
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(sizeof(file));
    std::memcpy(CMSG_DATA(header), &file, sizeof(file));
  }
  return sendmsg(socket, &message, MSG_NOSIGNAL) < 0 ? SystemError("send") : absl::OkStatus();
}

absl::StatusOr<Packet> ReceivePacket(int socket, bool accept_file) {
  const auto buffer = std::make_unique_for_overwrite<std::array<char, kMaxPacketBytes + 1>>();
  iovec part{buffer->data(), buffer->size()};
  msghdr message{.msg_iov = &part, .msg_iovlen = 1};
  FileSpace space;
  if (accept_file) {
    message.msg_control = &space;
    message.msg_controllen = sizeof(space);
  }
  const ssize_t got = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
  if (got < 0 && (errno == EAGAIN || errno == EINTR)) return absl::UnavailableError("no packet");
  if (got <= 0) return absl::AbortedError("the other end has gone");

  Packet packet;
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message); header != nullptr) {
    int file = -1;
    std::memcpy(&file, CMSG_DATA(header), sizeof(file));
    packet.file = Fd(file);
  }
  if ((message.msg_flags & MSG_TRUNC) != 0) return absl::DataLossError("the packet is too large");
  packet.bytes.assign(buffer->data() + 1, got - 1);
  return packet;
}

}  // namespace spind
