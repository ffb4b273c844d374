// The events that the kernel reports to the daemon.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "bpf/abi/ledger.h"
#include "bpf/abi/stack.h"
#include "bpf/abi/timers.h"
#include "daemon/base/types.h"

namespace spind {

struct Forked {
  abi::ThreadReading thread;
};

// Exec has finished. The new program's first mappings came before this.
struct Execed {
  abi::ThreadReading thread;
  std::string arguments;
};

struct Exited {
  abi::ThreadReading thread;
};

// A debugger has stopped one of the process's threads.
struct Debugged {
  ProcessKey process;
};

// Exec has thrown away the old program's mappings.
struct Unmapped {
  pid_t pid;
};

// The process has unmapped some code. The kernel does not say which.
struct CodeShrank {
  ProcessKey process;
  pid_t tid;
};

// An executable mapping, as a perf record or a line of /proc/PID/maps gives it.
struct MappedCode {
  bool operator==(const MappedCode&) const = default;

  pid_t pid;
  pid_t tid;
  uint64_t start;
  uint64_t end;
  uint64_t offset;
  uint64_t inode;  // 0 if no file backs it
  std::string path;
};

// Frames from the leaf to the root.
struct RawStack {
  ProcessKey process;
  std::vector<uint64_t> kernel;
  std::vector<abi::NativeFrame> native;
  std::vector<abi::PythonFrame> python;
  bool reached_root;
  bool python_whole;
  std::shared_ptr<const abi::WaitObject> object;
};

struct AnnouncedStack {
  uint64_t hash;
  RawStack stack;
};

struct UnfinishedStack {
  RawStack stack;
  abi::Sample sample;
  abi::Walk walk;
  uint64_t exec_id;
  uint64_t memory_address;
  std::string memory;
  bool leaf_only = false;  // the rest of the stack was lost
};

struct AnnouncedCode {
  abi::CodeEvent head;
  std::string line_table;
};

struct Event {
  Instant time;
  std::variant<Forked, Execed, Exited, Debugged, Unmapped, CodeShrank, MappedCode, AnnouncedStack,
               UnfinishedStack, std::unique_ptr<AnnouncedCode>, abi::SampleEvent, abi::RetriesEvent,
               abi::TimerEvent, std::unique_ptr<abi::OverBudgetEvent>>
      what;
};

}  // namespace spind
