#include "daemon/reader/debug_files.h"

#include <elfutils/libdwelf.h>
#include <fmt/format.h>
#include <lzma.h>
#include <zlib.h>

#include <filesystem>

namespace spind {
namespace {

constexpr std::string_view kDebugRoot = "/usr/lib/debug";
constexpr size_t kMaxMiniDebugBytes = 64 << 20;

std::unique_ptr<ElfFile> OpenIfThere(const std::string& path) {
  // The path may name a pipe that nobody writes to, so the open must not block.
  Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  std::error_code ignored;
  if (!file.valid() || !std::filesystem::is_regular_file(file.ProcPath(), ignored)) return nullptr;
  return ElfFile::Open(std::move(file)).value_or(nullptr);
}

}  // namespace

std::unique_ptr<ElfFile> OpenDebugFile(const ElfFile& file, const std::string& path) {
  const std::string id = file.BuildId();
  std::vector<std::string> candidates;
  if (!id.empty())
    candidates.push_back(
        fmt::format("{}/.build-id/{}/{}.debug", kDebugRoot, id.substr(0, 2), id.substr(2)));
  GElf_Word checksum = 0;
  if (const char* link = dwelf_elf_gnu_debuglink(file.elf(), &checksum); link != nullptr) {
    const std::string folder = std::filesystem::path(path).parent_path();
    for (const std::string& place :
         {folder, folder + "/.debug", std::string(kDebugRoot) + folder}) {
      candidates.push_back(place + "/" + link);
    }
  }
  for (const std::string& candidate : candidates) {
    std::unique_ptr<ElfFile> debug = OpenIfThere(candidate);
    if (!debug) continue;
    if (id.empty() ? crc32_z(0, debug->image().data(), debug->image().size()) == checksum
                   : debug->BuildId() == id) {
      return debug;
    }
  }
  return nullptr;
}

std::unique_ptr<ElfFile> OpenMiniDebugInfo(const ElfFile& file) {
  const std::span<const uint8_t> packed = file.Section(".gnu_debugdata");
  if (packed.empty()) return nullptr;
  const auto plain = std::make_unique_for_overwrite<std::array<char, kMaxMiniDebugBytes>>();
  uint64_t memory_limit = 2 * kMaxMiniDebugBytes;
  size_t read = 0;
  size_t written = 0;
  if (lzma_stream_buffer_decode(&memory_limit, 0, nullptr, packed.data(), &read, packed.size(),
                                reinterpret_cast<uint8_t*>(plain->data()), &written,
                                plain->size()) != LZMA_OK) {
    return nullptr;
  }
  return ElfFile::FromBytes(std::string(plain->data(), written)).value_or(nullptr);
}

}  // namespace spind
