#include <fmt/format.h>

#include <csignal>
#include <thread>

#include "client/commands/output_file.h"
#include "client/commands/progress.h"
#include "client/commands/source.h"
#include "client/views/json.h"
#include "client/views/text.h"
#include "lib/profile/profile_file.h"

namespace spinctl {

absl::Status Record(const Options& options) {
  RETURN_IF_ERROR(CheckWritable(options.output));
  // Block the signals before gRPC starts its threads, so that an interrupt ends the recording and
  // still saves it.
  sigset_t stops;
  sigemptyset(&stops);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&stops, number);
  pthread_sigmask(SIG_BLOCK, &stops, nullptr);

  const auto routed = WithRouteToJob(options);
  RETURN_IF_ERROR(routed.status());
  const auto daemons = Daemons::Open(routed->route);
  RETURN_IF_ERROR(daemons.status());
  spind::v1::RecordRequest request;
  *request.mutable_target() = routed->target;
  request.set_duration_s(options.duration_s);
  request.mutable_time()->Add(options.timed.begin(), options.timed.end());
  const auto notes = (*daemons)->StartRecording(request);
  RETURN_IF_ERROR(notes.status());
  std::ranges::for_each(*notes, Say);
  Say(fmt::format(
      "recording {} {}; Ctrl-C stops early",
      options.target.job().empty() ? fmt::format("process {}", options.target.pid())
                                   : "job " + options.target.job(),
      options.duration_s > 0 ? "for " + Duration(options.duration_s) : "until it exits"));

  std::jthread stopper([&](const std::stop_token& finished) {
    const timespec a_while{.tv_nsec = 20'000'000};
    while (!finished.stop_requested()) {
      if (sigtimedwait(&stops, nullptr, &a_while) > 0) (*daemons)->StopRecording();
    }
  });
  const auto profile = [&] {
    const Progress progress("recording", options.duration_s);
    return (*daemons)->AwaitRecording();
  }();
  RETURN_IF_ERROR(profile.status());
  RETURN_IF_ERROR(WriteWhole(options.output, spind::EncodeProfile(*profile)));
  Say(fmt::format("saved {0}. See it with `spinctl {2} {1}`", Duration(profile->wall_s()),
                  options.output, options.timed.empty() ? "report" : "calls"));
  return options.json ? Print(JsonView(*profile)) : absl::OkStatus();
}

}  // namespace spinctl
