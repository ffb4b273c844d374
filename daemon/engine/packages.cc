#include "daemon/engine/packages.h"

#include <filesystem>
#include <mutex>

#include "lib/base/fd.h"
#include "lib/profile/landmarks.h"

namespace spind {
namespace {

// A package may list a file under /lib, which is a link to /usr/lib.
std::string SearchPackages(const std::string& path) {
  constexpr size_t kMaxListBytes = 4 << 20;
  const std::string whole = "\n" + path + "\n";
  const std::string without_usr = "\n" + path.substr(std::string_view("/usr").size()) + "\n";
  std::error_code error;
  for (std::filesystem::directory_iterator list("/var/lib/dpkg/info", error);
       list != std::filesystem::directory_iterator(); list.increment(error)) {
    if (list->path().extension() != ".list") continue;
    const std::string files = ReadFile(list->path(), kMaxListBytes).value_or("");
    const std::string package = list->path().stem();
    if (files.find(whole) != std::string::npos || files.find(without_usr) != std::string::npos)
      return package.substr(0, package.find(':'));
  }
  return "";
}

}  // namespace

void NamePackages(v1::Profile& profile) {
  constexpr size_t kMaxKnown = 1024;
  static std::mutex mutex;
  static std::map<std::string, std::string> known;
  for (v1::Library& library : *profile.mutable_libraries()) {
    if (!LacksManyNames(library, profile) || !library.path().starts_with("/usr/")) continue;
    const std::lock_guard lock(mutex);
    if (known.size() > kMaxKnown) known.clear();
    if (!known.contains(library.path())) known[library.path()] = SearchPackages(library.path());
    library.set_package(known[library.path()]);
  }
}

}  // namespace spind
