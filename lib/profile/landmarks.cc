#include "lib/profile/landmarks.h"

#include <filesystem>

namespace spind {
namespace {

// What `import` would call the package or module that a file belongs to.
std::string PackageOf(const std::filesystem::path& file) {
  for (auto part = file.begin(); part != file.end(); ++part) {
    const bool holds_packages = *part == "site-packages" || *part == "dist-packages";
    if (holds_packages && std::next(part) != file.end()) return std::next(part)->stem();
  }
  return file.stem() == "__init__" ? file.parent_path().filename() : file.stem();
}

bool IsInstalled(const v1::Frame& frame) {
  return frame.file().find("-packages/") != std::string::npos;
}

bool IsUsers(const v1::Frame& frame) {
  if (!IsPython(frame))
    return IsOwnNative(frame) && frame.library().find("/lib") == std::string::npos;
  const std::string& file = frame.file();
  const bool generated = file.starts_with('<') && file != "<string>" && file != "<stdin>";
  return !IsInstalled(frame) && !generated && file.find("/lib/python3") == std::string::npos &&
         file.find("/lib64/python3") == std::string::npos;
}

}  // namespace

const v1::Frame* InnermostPython(const Frames& frames) {
  const auto found =
      std::find_if(frames.rbegin(), frames.rend(), [](const v1::Frame* f) { return IsPython(*f); });
  return found == frames.rend() ? nullptr : *found;
}

const v1::Frame* RunningFunction(const Frames& frames) {
  const bool has_python = InnermostPython(frames) != nullptr;
  const auto found = std::find_if(frames.rbegin(), frames.rend(), [&](const v1::Frame* frame) {
    return IsPython(*frame) ||
           (KindOf(*frame) == FrameKind::kNative && !(has_python && frame->interpreter()));
  });
  return found == frames.rend() ? nullptr : *found;
}

bool IsOwnNative(const v1::Frame& frame) {
  const std::string_view file =
      std::string_view(frame.library()).substr(frame.library().rfind('/') + 1);
  for (const std::string_view plumbing :
       {"libc.so", "libc-2", "libpthread", "libstdc++", "libc++", "ld-linux", "[vdso]"}) {
    if (file.starts_with(plumbing)) return false;
  }
  return KindOf(frame) == FrameKind::kNative && !frame.interpreter();
}

const v1::Frame* OwnLine(const Frames& frames) {
  const v1::Frame* python = InnermostPython(frames);
  auto found = std::find_if(frames.rbegin(), frames.rend(), [&](const v1::Frame* frame) {
    return IsUsers(*frame) && IsPython(*frame) == (python != nullptr);
  });
  if (found != frames.rend() || python != nullptr) return found != frames.rend() ? *found : python;
  found = std::find_if(frames.rbegin(), frames.rend(),
                       [](const v1::Frame* f) { return IsOwnNative(*f); });
  return found == frames.rend() ? nullptr : *found;
}

const v1::Frame* CalleeOf(const Frames& frames, const v1::Frame* line) {
  const v1::Frame* plumbing = nullptr;
  const v1::Frame* unnamed = nullptr;
  for (auto at = frames.rbegin(); at != frames.rend() && *at != line; ++at) {
    const v1::Frame* frame = *at;
    if (IsPython(*frame)) return unnamed == nullptr && plumbing != nullptr ? plumbing : frame;
    if (IsOwnNative(*frame)) {
      if (frame->name().find("+0x") == std::string::npos) return frame;
      if (unnamed == nullptr) unnamed = frame;
    } else if (KindOf(*frame) == FrameKind::kNative && !frame->interpreter()) {
      plumbing = frame;
    }
  }
  return unnamed != nullptr ? unnamed : plumbing;
}

bool IsImportMachinery(const v1::Frame& frame) {
  return frame.file().starts_with("<frozen importlib");
}

std::vector<ImportInProgress> ImportsIn(const Frames& frames) {
  std::vector<ImportInProgress> imports;
  bool importing = false;
  for (const v1::Frame* frame : frames) {
    if (!IsPython(*frame)) continue;
    if (importing && frame->name() == "<module>") {
      std::string package = PackageOf(frame->file());
      if (package.starts_with("<frozen "))
        package = package.substr(8, package.find_first_of(".>") - 8);
      imports.push_back({package, IsInstalled(*frame)});
    }
    importing = IsImportMachinery(*frame);
  }
  return imports;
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

const v1::Frame* Tally::Main() const {
  const v1::Frame* heaviest = Heaviest();
  double own_s = 0;
  for (const auto& [frame, seconds] : by_frame_) {
    if (KeyOf(*frame) == KeyOf(*heaviest)) own_s += seconds;
  }
  return own_s >= seconds_ / 3 ? heaviest : nullptr;
}

MemoryWork MemoryWorkOf(const Frames& frames) {
  MemoryWork work = MemoryWork::kNone;
  for (const v1::Frame* frame : frames) {
    if (KindOf(*frame) != FrameKind::kKernel) continue;
    const std::string& name = frame->name();
    if (name.starts_with("filemap_") || name == "do_swap_page" || name == "do_wp_page" ||
        name.ends_with("_numa_page") || name == "copy_process")
      return MemoryWork::kNone;
    if (name.ends_with("_page_fault") || name == "handle_mm_fault") work = MemoryWork::kFault;
    if (name.ends_with("sys_munmap") || name.ends_with("sys_brk")) return MemoryWork::kUnmap;
  }
  return work;
}

std::string PackageBeingImported(const Frames& frames) {
  const std::vector<ImportInProgress> imports = ImportsIn(frames);
  const auto installed =
      std::find_if(imports.rbegin(), imports.rend(), [](auto& one) { return one.installed; });
  if (installed != imports.rend()) return installed->package;
  if (!imports.empty()) return imports.front().package;
  const bool loading = std::any_of(frames.begin(), frames.end(), [](const v1::Frame* frame) {
    return IsImportMachinery(*frame);
  });
  return loading ? "(finding modules)" : "";
}

}  // namespace spind
