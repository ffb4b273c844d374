#include "lib/base/remote.h"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"

namespace spind {

absl::StatusOr<HostPort> HostPort::Parse(std::string_view text, uint16_t default_port) {
  constexpr size_t kLongestName = 253;
  const size_t colon = text.ends_with(']') ? std::string_view::npos : text.rfind(':');
  HostPort address{std::string(text.substr(0, colon)), default_port};
  if (colon != std::string_view::npos) {
    uint32_t port = 0;
    const bool valid =
        absl::SimpleAtoi(std::string(text.substr(colon + 1)), &port) && port <= UINT16_MAX;
    address.port = valid ? port : 0;
  }
  std::string& host = address.host;
  bool is_host = !host.empty() && host.size() <= kLongestName &&
                 std::all_of(host.begin(), host.end(), [](char c) {
                   return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_';
                 });
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
    in6_addr ignored{};
    is_host = inet_pton(AF_INET6, host.c_str(), &ignored) == 1;
  }
  if (is_host && address.port != 0) return address;
  return absl::InvalidArgumentError(
      fmt::format("'{}' is not an address. Write HOST:PORT, with a port from 1 to 65535",
                  text.substr(0, kLongestName)));
}

std::string HostPort::Text() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

}  // namespace spind
