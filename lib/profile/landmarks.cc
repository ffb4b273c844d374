#include "lib/profile/landmarks.h"

#include <re2/re2.h>

#include <filesystem>

#include "lib/catalog/mpi.h"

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

// Libraries that serve many programs, and so are nobody's application.
bool IsSupport(std::string_view library) {
  static const RE2 kSupport(
      "mca_|lib(m[.-]|mvec|gcc_s|gfortran|quadmath|rt[.-]|dl[.-]|ffi|g?omp|iomp|tbb|"
      "p?mpi|open-|hwloc|event|uc[mpst]|fabric|psm|ibverbs|"
      ".*(blas|lapack)|blis|mkl|fftw|hdf5|netcdf|z[.-]|zstd|lzma|bz2|crypto|ssl|.*malloc)");
  thread_local std::pair<std::string, bool> last;  // neighbouring frames mostly share a library
  if (last.first != library) {
    re2::StringPiece file(library.data(), library.size());
    file.remove_prefix(library.rfind('/') + 1);
    last = {std::string(library), RE2::Consume(&file, kSupport)};
  }
  return last.second;
}

// The standard libraries of C++, Rust and Go, Rayon and MPI's C++ binding are linked into the
// program itself.
bool IsStandard(std::string_view name) {
  // A Rust method's name starts with its type, in brackets.
  if (name.starts_with('<')) name.remove_prefix(1);
  static constexpr auto kStarts = std::to_array<std::string_view>(
      {"std::", "core::", "alloc::", "rayon", "crossbeam", "runtime.", "MPI::"});
  return std::ranges::any_of(kStarts,
                             [&](std::string_view start) { return name.starts_with(start); });
}

bool IsInSystemFolder(const v1::Frame& frame) {
  const std::string& path = frame.library();
  return path.find(".so") != std::string::npos &&
         (path.find("/lib/") != std::string::npos || path.find("/lib64/") != std::string::npos);
}

// The higher the rank of a native frame, the better the user knows it.
int RankOfNative(const v1::Frame& frame) {
  if (!IsOwnNative(frame) || frame.name() == "_start") return 0;
  if (IsSupport(frame.library())) return 1;
  if (!IsNamed(frame) || IsStandard(frame.name())) return 2;
  return IsInSystemFolder(frame) || frame.name() == "main" ? 3 : 4;
}

bool IsUsersPython(const v1::Frame& frame) {
  const std::string& file = frame.file();
  const bool generated = file.starts_with('<') && file != "<string>" && file != "<stdin>";
  return !IsInstalled(frame) && !generated && file.find("/lib/python3") == std::string::npos &&
         file.find("/lib64/python3") == std::string::npos;
}

// A child that multiprocessing has forked still has its parent's frames, above its own.
Frames::const_iterator OwnRoot(const Frames& frames) {
  return std::find_if(frames.rbegin(), frames.rend(),
                      [](const v1::Frame* frame) {
                        return frame->name().ends_with("_bootstrap") &&
                               frame->file().ends_with("/process.py");
                      })
      .base();
}

}  // namespace

bool IsInstalled(const v1::Frame& frame) {
  if (IsPython(frame)) return frame.file().find("-packages/") != std::string::npos;
  return IsInSystemFolder(frame) || frame.library().starts_with("/usr/bin/");
}

bool IsEditable(const v1::Frame& frame) {
  return (IsPython(frame) ? IsUsersPython(frame) : RankOfNative(frame) > 2) && !IsInstalled(frame);
}

bool IsUsersCode(const v1::Frame& frame) {
  return IsPython(frame) ? IsUsersPython(frame) : RankOfNative(frame) > 1;
}

bool IsOwnInlined(const v1::Frame& frame) {
  const std::string& file = frame.file();
  return frame.inlined() && RankOfNative(frame) > 2 && !file.starts_with("/usr/include/") &&
         !file.starts_with("/usr/lib") && !file.starts_with("/rustc/") &&
         file.find("/include/c++/") == std::string::npos;
}

Frames FramesWithOwnInlined(const v1::Stacks& stacks, uint32_t node) {
  Frames frames = FramesWithInlined(stacks, node);
  std::erase_if(frames, [](const v1::Frame* one) { return one->inlined() && !IsOwnInlined(*one); });
  return frames;
}

const v1::Frame* InnermostPython(const Frames& frames) {
  const auto found =
      std::find_if(frames.rbegin(), frames.rend(), [](const v1::Frame* f) { return IsPython(*f); });
  return found == frames.rend() ? nullptr : *found;
}

const v1::Frame* RunningFunction(const Frames& frames) {
  if (const v1::Frame* call = MpiCall(frames)) return call;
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
  static constexpr auto kPlumbing = std::to_array<std::string_view>(
      {"libc.so", "libc-2", "libpthread", "libstdc++", "libc++", "ld-linux", "[vdso]"});
  for (const std::string_view plumbing : kPlumbing) {
    if (file.starts_with(plumbing)) return false;
  }
  return KindOf(frame) == FrameKind::kNative && !frame.interpreter();
}

const v1::Frame* OwnLine(const Frames& frames) {
  if (const v1::Frame* python = InnermostPython(frames)) {
    const auto root = std::make_reverse_iterator(OwnRoot(frames));
    const auto found = std::find_if(frames.rbegin(), root, [](const v1::Frame* frame) {
      return IsPython(*frame) && IsUsersPython(*frame);
    });
    return found != root ? *found : python;
  }
  const v1::Frame* best = nullptr;
  int best_rank = 1;
  for (const v1::Frame* frame : frames) {
    if (best != nullptr && IsMpiCall(*frame)) break;
    const int rank = RankOfNative(*frame);
    // In a support library, a name is worth more than depth.
    if (rank < best_rank || (rank == 1 && best != nullptr && IsNamed(*best) && !IsNamed(*frame)))
      continue;
    best = frame;
    best_rank = rank;
  }
  return best;
}

Frames OwnCallers(const Frames& frames) {
  const v1::Frame* line = OwnLine(frames);
  const auto end = std::find(frames.rbegin(), frames.rend(), line).base();
  Frames own(end == frames.begin() ? end : std::min(OwnRoot(frames), end - 1), end);
  std::erase_if(own, [&](const v1::Frame* frame) {
    if (frame == line) return false;
    return IsPython(*line) ? !IsPython(*frame) || !IsUsersPython(*frame) : RankOfNative(*frame) < 3;
  });
  return own;
}

// A program may have an MPI linked into it, but it may also name its own functions like routines.
bool IsMpiCall(const v1::Frame& frame) {
  const std::string routine = MpiRoutineNamed(frame.name());
  return !routine.empty() && (frame.name().starts_with("PMPI_") || IsMpiLibrary(frame.library()) ||
                              (frame.name() == routine && MpiRoutineBlocks(routine)));
}

const v1::Frame* MpiCall(const Frames& frames) {
  const auto found = std::ranges::find_if(frames, [](const v1::Frame* f) { return IsMpiCall(*f); });
  return found == frames.end() ? nullptr : *found;
}

const v1::Frame* CalleeOf(const Frames& frames, const v1::Frame* line) {
  if (const v1::Frame* call = MpiCall(frames); call != nullptr && call != line) return call;
  const v1::Frame* plumbing = nullptr;
  const v1::Frame* unnamed = nullptr;
  for (auto at = frames.rbegin(); at != frames.rend() && *at != line; ++at) {
    const v1::Frame* frame = *at;
    if (IsPython(*frame)) return unnamed == nullptr && plumbing != nullptr ? plumbing : frame;
    if (IsOwnNative(*frame)) {
      if (IsNamed(*frame)) return frame;
      if (unnamed == nullptr) unnamed = frame;
    } else if (KindOf(*frame) == FrameKind::kNative && !frame->interpreter()) {
      plumbing = frame;
    }
  }
  return unnamed != nullptr ? unnamed : plumbing;
}

const v1::Frame* WaitingCallOf(const Frames& frames, const v1::Frame* line) {
  const auto next =
      std::find_if(std::find(frames.rbegin(), frames.rend(), line).base(), frames.end(),
                   [](const v1::Frame* frame) { return IsPython(*frame); });
  const v1::Frame* call = next != frames.end() ? *next : CalleeOf(frames, line);
  return call != nullptr && IsNamed(*call) ? call : nullptr;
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

const v1::Frame* Tally::Main(double share) const {
  const v1::Frame* heaviest = Heaviest();
  double own_s = 0;
  for (const auto& [frame, seconds] : by_frame_) {
    if (KeyOf(*frame) == KeyOf(*heaviest)) own_s += seconds;
  }
  return own_s >= share * seconds_ ? heaviest : nullptr;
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
