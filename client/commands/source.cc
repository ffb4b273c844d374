#include "client/commands/source.h"

#include "client/input/profile_file.h"
#include "proto/common/unix_socket.h"

namespace spinctl {

absl::StatusOr<std::unique_ptr<Connection>> Connect(const Options& options) {
  return Connection::Open(options.socket.empty() ? spind::kDefaultSocket : options.socket);
}

absl::StatusOr<spind::v1::Profile> ReadSource(const Options& options, bool with_stacks) {
  if (options.pid == 0) return LoadProfile(options.file);
  const auto connection = Connect(options);
  RETURN_IF_ERROR(connection.status());
  spind::v1::GetProfileRequest request;
  request.mutable_target()->set_pid(options.pid);
  request.set_stacks(with_stacks);
  request.set_since_s(options.since_s);
  return (*connection)->GetProfile(request);
}

}  // namespace spinctl
