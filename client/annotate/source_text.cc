// Puts a function's source beside its lines. The profile holds no source, only file names.
#include <fmt/format.h>
#include <sys/stat.h>

#include <filesystem>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "client/annotate/annotation.h"
#include "lib/base/fd.h"
#include "lib/profile/landmarks.h"

namespace spinctl {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxSourceBytes = 16 << 20;
constexpr size_t kMaxLineBytes = 400;
constexpr uint32_t kLongestHead = 40;
constexpr uint32_t kLongestGap = 400;

// A profile may come from someone else, and a page made from it may go back to them. So it can make
// us read only what is named like source code.
bool IsNamedLikeSource(const fs::path& file) {
  constexpr std::string_view kEndings =
      " .py .pyx .pxd .c .h .cc .cpp .cxx .c++ .hh .hpp .hxx .tcc .inl .inc .cu .cuh .cl .f .for "
      ".f77 .f90 .f95 .f03 .f08 .fpp .rs .go .jl .s ";
  return kEndings.find(" " + absl::AsciiStrToLower(file.extension().string()) + " ") !=
         std::string_view::npos;
}

// Under each folder we try the path's longest ending first.
std::optional<fs::path> FindSource(const fs::path& file, const std::vector<std::string>& folders) {
  std::vector<fs::path> candidates;
  const fs::path relative = file.relative_path().lexically_normal();
  for (const std::string& folder : folders) {
    for (auto first = relative.begin(); first != relative.end(); ++first) {
      fs::path& candidate = candidates.emplace_back(folder);
      for (auto part = first; part != relative.end(); ++part) candidate /= *part;
    }
  }
  candidates.push_back(file);
  for (const fs::path& candidate : candidates) {
    std::error_code ignored;
    if (IsNamedLikeSource(fs::canonical(candidate, ignored)) &&
        fs::is_regular_file(candidate, ignored))
      return candidate;
  }
  return std::nullopt;
}

double ChangedAt(const fs::path& file) {
  struct stat status {};
  if (stat(file.c_str(), &status) != 0) return 0;
  return static_cast<double>(status.st_mtim.tv_sec) +
         static_cast<double>(status.st_mtim.tv_nsec) / 1e9;
}

std::string DescribeChange(const Profile& profile, const spind::v1::Frame& function,
                           const fs::path& file) {
  const double built = spind::IsEditable(function) ? ChangedAt(function.library()) : 0;
  const char* since = ChangedAt(file) > profile.start_unix_s() + profile.wall_s() ? "the job ran"
                      : built > 0 && ChangedAt(file) > built ? "the program was built"
                                                             : nullptr;
  return since == nullptr ? ""
                          : fmt::format("{} has changed since {}, so its lines may have moved.",
                                        file.string(), since);
}

std::string Tidied(std::string_view line) {
  constexpr size_t kTab = 8;
  std::string text;
  for (const char letter : line.substr(0, kMaxLineBytes))
    letter == '\t' ? text.append(kTab - text.size() % kTab, ' ') : text.append(1, letter);
  return std::string(absl::StripTrailingAsciiWhitespace(text));
}

// The nearest line above that has the function's name, or else the line itself.
uint32_t HeadAbove(const std::vector<absl::string_view>& source, uint32_t line,
                   const std::string& whole) {
  std::string name = spind::ShortName(whole);
  name = absl::AsciiStrToLower(name.substr(name.find_last_of(":.") + 1));
  if (name.ends_with('_')) name.pop_back();
  for (uint32_t at = line; at > 0 && at + kLongestHead > line && at <= source.size(); --at) {
    if (absl::StrContains(absl::AsciiStrToLower(source[at - 1]), name)) return at;
  }
  return line;
}

}  // namespace

void AddSource(const Profile& profile, const std::vector<std::string>& folders,
               Annotation& annotation) {
  std::map<std::string, std::vector<AnnotatedLine>> files;
  for (AnnotatedLine& line : std::exchange(annotation.lines, {}))
    files[line.file].push_back(std::move(line));
  for (auto& [name, sampled] : files) {
    const auto file = FindSource(name, folders);
    const auto text = file ? spind::ReadFile(*file, kMaxSourceBytes) : absl::NotFoundError("");
    if (!text.ok()) {
      annotation.notes.push_back(fmt::format(
          "{} cannot be read here. If it is elsewhere, give its folder with --source.", name));
      std::ranges::move(sampled, std::back_inserter(annotation.lines));
      continue;
    }
    if (std::string change = DescribeChange(profile, annotation.function, *file); !change.empty())
      annotation.notes.push_back(std::move(change));
    const std::vector<absl::string_view> source = absl::StrSplit(*text, '\n');
    const auto text_of = [&](uint32_t number) {
      return number > source.size()
                 ? ""
                 : Tidied({source[number - 1].data(), source[number - 1].size()});
    };
    uint32_t next = HeadAbove(source, sampled[0].number, annotation.function.name());
    for (AnnotatedLine& line : sampled) {
      for (; next < line.number && line.number - next < kLongestGap; ++next)
        annotation.lines.push_back({name, next, text_of(next)});
      next = line.number + 1;
      line.text = text_of(line.number);
      annotation.lines.push_back(std::move(line));
    }
  }
}

}  // namespace spinctl
