#pragma once

#include <string>
#include <vector>

#include "daemon/collect/events.h"

namespace spind {

// A code object, decoded. Its bytes come from a job's memory, and may be anything.
class PythonCode {
 public:
  explicit PythonCode(const AnnouncedCode& code);

  const std::string& name() const { return name_; }
  const std::string& file() const { return file_; }
  uint32_t first_line() const { return first_line_; }

  // Returns 0 if the line is unknown.
  uint32_t LineAt(int64_t instruction) const;

  size_t bytes() const;

 private:
  struct Run {
    uint32_t end;  // of the instructions, in bytes
    uint32_t line;
  };

  void AddRun(uint32_t bytes, uint32_t line);
  void DecodeIncrements(std::string_view table);
  void DecodeRanges(std::string_view table);
  void DecodeLocations(std::string_view table);

  std::string name_;
  std::string file_;
  uint32_t first_line_;
  std::vector<Run> runs_;
};

}  // namespace spind
