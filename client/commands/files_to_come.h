#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace spinctl {

// Maps one page of each file that a command will start with: the programs among its words, and
// their libraries. A child that is forked meanwhile has those mappings too. The daemon can then
// attach probes to the files before the child execs, and the probes outlast the exec.
class FilesToCome {
 public:
  explicit FilesToCome(const std::vector<std::string>& command);
  ~FilesToCome();
  FilesToCome(const FilesToCome&) = delete;
  FilesToCome& operator=(const FilesToCome&) = delete;

  std::vector<uint64_t> addresses() const;

 private:
  std::vector<void*> pages_;
};

}  // namespace spinctl
