#include "client/commands/files_to_come.h"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <filesystem>
#include <set>

#include "absl/strings/str_split.h"
#include "lib/base/fd.h"

namespace spinctl {
namespace {

constexpr size_t kMostPrograms = 8;

// As execvp would find it. Empty if the word is no program.
std::string FindProgram(const std::string& word) {
  const char* path = getenv("PATH");
  const bool searches = word.find('/') == std::string::npos && path != nullptr;
  for (const absl::string_view folder : absl::StrSplit(searches ? path : "", ':')) {
    const std::filesystem::path file = std::filesystem::path(std::string(folder)) / word;
    if (std::error_code ignored;
        std::filesystem::is_regular_file(file, ignored) && access(file.c_str(), X_OK) == 0)
      return std::filesystem::absolute(file, ignored);
  }
  return "";
}

// The dynamic loader lists them without running the program. We ask our own loader.
std::vector<std::string> LibrariesOf(std::string program) {
  Dl_info own{};
  std::array<int, 2> ends{};
  if (dladdr(reinterpret_cast<void*>(getauxval(AT_BASE)), &own) == 0 ||
      pipe2(ends.data(), O_CLOEXEC) != 0)
    return {};
  const spind::Fd output(ends[0]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
  std::string loader = own.dli_fname;
  std::string flag = "--list";
  const std::array<char*, 4> arguments = {loader.data(), flag.data(), program.data(), nullptr};
  pid_t pid = 0;
  const int error = posix_spawn(&pid, loader.c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  const std::string list = output.Read(1 << 20).value_or("");
  if (error == 0) waitpid(pid, nullptr, 0);
  std::vector<std::string> libraries;
  for (const absl::string_view line : absl::StrSplit(list, '\n')) {
    const size_t arrow = line.find("=> ");
    const size_t start = arrow == std::string::npos ? 1 : arrow + 3;
    if (const size_t end = line.rfind(" (0x"); end != std::string::npos && start < end)
      libraries.emplace_back(line.substr(start, end - start));
  }
  return libraries;
}

}  // namespace

FilesToCome::FilesToCome(const std::vector<std::string>& command) {
  std::set<std::string> programs;
  for (size_t i = 0; i < command.size() && programs.size() < kMostPrograms; ++i) {
    std::string program = FindProgram(command[i]);
    if (program.empty()) continue;
    if (const std::string start = spind::ReadFile(program, 256).value_or("");
        start.starts_with("#!")) {
      for (const absl::string_view word : absl::StrSplit(
               absl::string_view(start).substr(2, start.find('\n') - 2), ' ', absl::SkipEmpty()))
        programs.insert(FindProgram(std::string(word)));
    } else {
      programs.insert(std::move(program));
    }
  }
  programs.erase("");
  std::set<std::string> files = programs;
  for (const std::string& program : programs)
    std::ranges::copy(LibrariesOf(program), std::inserter(files, files.end()));
  for (const std::string& name : files) {
    const spind::Fd file(open(name.c_str(), O_RDONLY | O_CLOEXEC));
    void* page = mmap(nullptr, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file.get(), 0);
    if (page != MAP_FAILED) pages_.push_back(page);
  }
}

FilesToCome::~FilesToCome() {
  for (void* page : pages_) munmap(page, 1);
}

std::vector<uint64_t> FilesToCome::addresses() const {
  std::vector<uint64_t> addresses(pages_.size());
  std::ranges::transform(pages_, addresses.begin(),
                         [](void* page) { return reinterpret_cast<uint64_t>(page); });
  return addresses;
}

}  // namespace spinctl
