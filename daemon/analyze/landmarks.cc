#include "daemon/analyze/landmarks.h"

namespace spind {

const v1::Frame* InnermostPython(const Frames& frames) {
  const auto found =
      std::find_if(frames.rbegin(), frames.rend(), [](const v1::Frame* f) { return IsPython(*f); });
  return found == frames.rend() ? nullptr : *found;
}

const v1::Frame* RunningFunction(const Frames& frames) {
  const bool has_python = InnermostPython(frames) != nullptr;
  const auto found = std::find_if(frames.rbegin(), frames.rend(), [&](const v1::Frame* frame) {
    return IsPython(*frame) || (frame->kind() == "native" && !(has_python && frame->interpreter()));
  });
  return found == frames.rend() ? nullptr : *found;
}

bool IsOwnNative(const v1::Frame& frame) {
  const std::string_view file =
      std::string_view(frame.library()).substr(frame.library().rfind('/') + 1);
  for (const std::string_view plumbing :
       {"libc.so", "libc-2", "libpthread", "libstdc++", "libc++", "ld-linux"}) {
    if (file.starts_with(plumbing)) return false;
  }
  return frame.kind() == "native" && !frame.interpreter();
}

FunctionKey KeyOf(const v1::Frame& frame) {
  return {frame.name(), frame.library(), IsPython(frame) ? frame.file() : std::string_view()};
}

void Tally::Add(const v1::Frame* frame, double seconds) {
  seconds_ += seconds;
  if (frame != nullptr) by_frame_[frame] += seconds;
}

const v1::Frame* Tally::Heaviest() const {
  std::map<FunctionKey, double> by_function;
  for (const auto& [frame, seconds] : by_frame_) by_function[KeyOf(*frame)] += seconds;
  const auto weight = [&](const auto& entry) {
    return std::pair(by_function[KeyOf(*entry.first)], entry.second);
  };
  const auto heaviest =
      std::max_element(by_frame_.begin(), by_frame_.end(),
                       [&](const auto& a, const auto& b) { return weight(a) < weight(b); });
  return heaviest == by_frame_.end() ? nullptr : heaviest->first;
}

}  // namespace spind
