#pragma once

#include <elfutils/libdwfl.h>

#include <memory>
#include <string>

namespace spinctl {

// The symbols of one ELF file.
class DebugFile {
 public:
  // If it is no ELF file, it has no build id and no names.
  explicit DebugFile(const std::string& path);

  // The path of a file with this build id, in /usr/lib/debug or from debuginfod. Empty if none.
  static std::string Find(const std::string& build_id);

  std::string BuildId() const;
  // Empty unless a function holds the address.
  std::string NameAt(uint64_t address) const;

 private:
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_;
  Dwfl_Module* module_ = nullptr;
};

}  // namespace spinctl
