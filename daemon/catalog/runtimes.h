// The threading runtimes that spin is charged to. A library is known by its exports, never by its
// file name.
#pragma once

#include <cstdint>
#include <string_view>

namespace spind {

// 0 is code that belongs to no known runtime. Where a library has the markers of two, the lower
// id is the right one.
using RuntimeId = uint32_t;

struct Runtime {
  std::string_view name;
  std::string_view marker;
  // The kind of spin in a poll loop that reads a clock, and in one that does not.
  std::string_view timed_kind;
  std::string_view untimed_kind;
  // An export that takes the address of the pool's worker, and so gives away its stripped name.
  std::string_view pool_starter;
  std::string_view pool_worker;
};

// Any id is safe: an unknown one gives runtime 0.
const Runtime& RuntimeOf(RuntimeId id);

RuntimeId RuntimeMarkedBy(std::string_view symbol);

}  // namespace spind
