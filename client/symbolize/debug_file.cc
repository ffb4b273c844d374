#include "client/symbolize/debug_file.h"

#include <charconv>
#include <filesystem>

#include "absl/strings/escaping.h"
#include "lib/base/fd.h"
#include "lib/base/utf8.h"
#include "lib/names/demangle.h"

namespace spinctl {
namespace {

int FindNoOtherFile(Dwfl_Module* /*module*/, void** /*data*/, const char* /*name*/,
                    Dwarf_Addr /*base*/, const char* /*file*/, const char* /*link*/,
                    GElf_Word /*checksum*/, char** /*found*/) {
  return -1;
}

constexpr Dwfl_Callbacks kCallbacks = {.find_debuginfo = FindNoOtherFile};

}  // namespace

DebugFile::DebugFile(const std::string& path) : session_(dwfl_begin(&kCallbacks), dwfl_end) {
  module_ = dwfl_report_elf(session_.get(), "", path.c_str(), -1, 0, true);
  dwfl_report_end(session_.get(), nullptr, nullptr);
}

std::string DebugFile::Find(const std::string& build_id) {
  const std::unique_ptr<Dwfl, void (*)(Dwfl*)> session(dwfl_begin(&kCallbacks), dwfl_end);
  Dwfl_Module* module = dwfl_report_module(session.get(), "", 0, 1);
  std::vector<uint8_t> bytes(build_id.size() / 2);
  for (size_t i = 0; i < bytes.size(); ++i)
    std::from_chars(&build_id[2 * i], &build_id[2 * i + 2], bytes[i], 16);
  dwfl_module_report_build_id(module, bytes.data(), bytes.size(), 0);
  void* data = nullptr;
  char* name = nullptr;
  const spind::Fd file(
      dwfl_standard_find_debuginfo(module, &data, "", 0, nullptr, nullptr, 0, &name));
  const std::unique_ptr<char, void (*)(void*)> owned(name, free);
  std::error_code ignored;
  return file.valid() ? std::filesystem::read_symlink(file.ProcPath(), ignored) : "";
}

std::string DebugFile::BuildId() const {
  const uint8_t* bytes = nullptr;
  GElf_Addr address = 0;
  const int size = dwfl_module_build_id(module_, &bytes, &address);
  return size <= 0 ? ""
                   : absl::BytesToHexString(
                         {reinterpret_cast<const char*>(bytes), static_cast<size_t>(size)});
}

std::string DebugFile::NameAt(uint64_t address) const {
  GElf_Off into = 0;
  GElf_Sym symbol{};
  const char* name =
      dwfl_module_addrinfo(module_, address, &into, &symbol, nullptr, nullptr, nullptr);
  if (name == nullptr || (into > 0 && into >= symbol.st_size)) return "";
  std::string plain = spind::Demangle(name);
  return spind::IsValidUtf8(plain) ? plain : "";
}

}  // namespace spinctl
