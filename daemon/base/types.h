// Small types that must not be mixed up.
#pragma once

#include <chrono>
#include <cstdint>

namespace spind {

// CLOCK_MONOTONIC, which the kernel side stamps its events with too.
using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;
using Nanos = std::chrono::nanoseconds;

inline Instant KernelTime(uint64_t ns) { return Instant(Nanos(ns)); }
inline double Seconds(Nanos time) { return std::chrono::duration<double>(time).count(); }
inline Nanos FromSeconds(double seconds) { return Nanos(static_cast<int64_t>(seconds * 1e9)); }
inline double UnixSeconds(Instant time) {
  return Seconds(std::chrono::system_clock::now().time_since_epoch() - (Clock::now() - time));
}

// Unlike ids, keys are never reused.
enum class ProcessKey : uint64_t {};
enum class ThreadKey : uint64_t {};
enum class ModuleId : uint32_t {};

// The most inlined functions that one place in code keeps.
inline constexpr int kMaxInlined = 8;

// A position in a file, as opposed to an address.
enum class FileOffset : uint64_t {};

template <typename Enum>
constexpr auto Raw(Enum value) {
  return static_cast<std::underlying_type_t<Enum>>(value);
}

}  // namespace spind
