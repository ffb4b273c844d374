#include "client/symbolize/symbolize.h"

#include <fmt/format.h>

#include <filesystem>

#include "absl/strings/ascii.h"
#include "client/symbolize/debug_file.h"
#include "lib/analyze/analyze.h"
#include "lib/profile/landmarks.h"
#include "lib/profile/words.h"

namespace spinctl {
namespace {

namespace fs = std::filesystem;
using google::protobuf::FieldDescriptor;

// By build id and address.
using Names = std::map<std::pair<std::string, uint64_t>, std::string>;
// By the name that a function had.
using Renames = std::map<std::string, std::string, std::less<>>;

// Returns the files by their build ids. A stripped program and its debug file share one.
absl::StatusOr<std::multimap<std::string, std::string>> IndexFiles(
    const std::vector<std::string>& places) {
  constexpr size_t kMostFiles = 100'000;
  std::multimap<std::string, std::string> files;
  size_t seen = 0;
  for (const std::string& place : places) {
    std::error_code error;
    if (fs::is_regular_file(place, error)) {
      files.emplace(DebugFile(place).BuildId(), place);
      continue;
    }
    fs::recursive_directory_iterator entry(place, fs::directory_options::skip_permission_denied,
                                           error);
    if (error)
      return absl::NotFoundError(
          fmt::format("--debug {}: {}. Give a file or a folder", place, error.message()));
    for (; entry != fs::recursive_directory_iterator(); entry.increment(error)) {
      if (++seen > kMostFiles)
        return absl::ResourceExhaustedError(fmt::format(
            "--debug: there are over {} files. Give a smaller folder", spind::Count(kMostFiles)));
      if (entry->is_regular_file(error))
        files.emplace(DebugFile(entry->path()).BuildId(), entry->path());
    }
  }
  return files;
}

bool CanBeNamed(const spind::v1::Frame& frame) {
  const std::string& id = frame.build_id();
  return !spind::IsNamed(frame) && !id.empty() && id.size() % 2 == 0 &&
         std::ranges::all_of(id, absl::ascii_isxdigit);
}

// Findings and verdicts name functions in their sentences.
std::string Reworded(std::string text, const Renames& renames) {
  for (size_t mark = 0; (mark = text.find("+0x", mark)) != std::string::npos; ++mark) {
    const size_t end = std::min(text.find_first_not_of("0123456789abcdef", mark + 3), text.size());
    const size_t start = text.find_last_of(" (", mark) + 1;
    const auto found = renames.find(std::string_view(text).substr(start, end - start));
    if (found == renames.end()) continue;
    text.replace(start, end - start, found->second);
    mark = start + found->second.size() - 1;
  }
  return text;
}

void Rename(google::protobuf::Message& message, const Names& names, const Renames& renames) {
  if (auto* frame = dynamic_cast<spind::v1::Frame*>(&message)) {
    if (const auto found = names.find({frame->build_id(), frame->address()});
        found != names.end() && CanBeNamed(*frame)) {
      frame->set_name(found->second);
      frame->clear_build_id();
      frame->clear_address();
    }
    return;
  }
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (field->type() == FieldDescriptor::TYPE_STRING && !field->is_repeated())
      reflection.SetString(&message, field,
                           Reworded(reflection.GetString(message, field), renames));
    if (field->type() != FieldDescriptor::TYPE_MESSAGE || field->is_map()) continue;
    if (!field->is_repeated()) Rename(*reflection.MutableMessage(&message, field), names, renames);
    for (int i = 0; field->is_repeated() && i < reflection.FieldSize(message, field); ++i)
      Rename(*reflection.MutableRepeatedMessage(&message, field, i), names, renames);
  }
}

}  // namespace

absl::StatusOr<std::vector<Naming>> AddNames(const std::vector<std::string>& places,
                                             spind::v1::Profile& profile) {
  const auto given = IndexFiles(places);
  RETURN_IF_ERROR(given.status());
  std::map<std::string, std::map<uint64_t, const spind::v1::Frame*>> unnamed;
  for (const spind::v1::Frame& frame : profile.stacks().frames()) {
    if (CanBeNamed(frame)) unnamed[frame.build_id()][frame.address()] = &frame;
  }
  Names names;
  Renames renames;
  std::vector<Naming> namings;
  for (const auto& [id, frames] : unnamed) {
    Naming& naming =
        namings.emplace_back(Naming{frames.begin()->second->library(), id, "", frames.size()});
    const auto read = [&, &id = id, &frames = frames](const std::string& path) {
      const DebugFile file(path);
      if (file.BuildId() != id) return;
      for (const auto& [address, frame] : frames) {
        const std::string name = file.NameAt(address);
        if (name.empty() || !names.emplace(std::pair(id, address), name).second) continue;
        renames[frame->name()] = spind::ShortName(name);
        naming.source = path;
        ++naming.named;
      }
    };
    for (auto [file, end] = given->equal_range(id); file != end; ++file) read(file->second);
    if (naming.named == 0) read(DebugFile::Find(id));
  }
  std::ranges::stable_sort(namings, std::greater(), &Naming::functions);
  Rename(profile, names, renames);
  spind::MarkAmbiguousNames(profile);
  spind::AddLibraries(profile);
  return namings;
}

}  // namespace spinctl
