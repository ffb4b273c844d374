// The parsers of a job's memory and text: code objects, stacks, maps, perf maps and symbols.
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>

#include "bpf/unwind.h"
#include "daemon/base/text.h"
#include "daemon/reader/jit_files.h"
#include "daemon/resolve/merge.h"
#include "daemon/resolve/proc_files.h"
#include "daemon/resolve/python_code.h"
#include "lib/catalog/runtimes.h"
#include "lib/names/demangle.h"
#include "lib/names/pattern.h"

namespace spind {
namespace {

template <typename T>
T Take(FuzzedDataProvider& input) {
  T value{};
  input.ConsumeData(&value, sizeof(value));
  return value;
}

void Require(bool condition) {
  if (!condition) abort();
}

void FuzzCode(FuzzedDataProvider& input) {
  AnnouncedCode code{};
  code.head.minor = input.ConsumeIntegralInRange(9, 15);
  code.head.first_line = input.ConsumeIntegral<uint32_t>();
  code.head.name.width = input.ConsumeIntegralInRange(0, 7);
  code.head.name.bytes = input.ConsumeIntegral<uint32_t>();
  input.ConsumeData(code.head.name.data, 24);
  const auto instruction = input.ConsumeIntegral<int16_t>();
  code.line_table = input.ConsumeRemainingBytesAsString();
  const PythonCode decoded(code);
  decoded.LineAt(instruction);
  Require(ValidUtf8(decoded.name()) == decoded.name());
}

void FuzzMerge(FuzzedDataProvider& input) {
  RawStack stack{.reached_root = input.ConsumeBool(), .python_whole = input.ConsumeBool()};
  while (input.remaining_bytes() > 0 && stack.native.size() + stack.python.size() < 200) {
    const auto value = input.ConsumeIntegral<uint8_t>();
    if (input.ConsumeBool()) {
      stack.native.push_back({.module = value % 2U, .sp = value});
    } else {
      stack.python.push_back({.entry = value});
    }
  }
  const auto places =
      PlacePythonFrames(stack, [](const abi::NativeFrame& frame) { return frame.module == 1; });
  Require(places.size() == stack.python.size() && std::is_sorted(places.begin(), places.end()));
  Require(places.empty() || places.back() <= stack.native.size());
}

struct FuzzedMemory {
  bool Read(uint64_t /*address*/, __u64* to) const {
    *to = input.ConsumeIntegral<uint64_t>();
    return input.ConsumeBool();
  }
  FuzzedDataProvider& input;
};

void FuzzWalk(FuzzedDataProvider& input) {
  auto walk = Take<abi::Walk>(input);
  const auto rule = Take<abi::Rule>(input);
  abi::StepOut(&walk, &rule, FuzzedMemory{input});
}

void FuzzText(FuzzedDataProvider& input) {
  const std::string text = input.ConsumeRemainingBytesAsString();
  for (const MappedCode& code : ParseMappedCode(text, 1, 1)) Require(code.start < code.end);
  for (const auto& [name, value] : ParseSettings(text))
    Require(IsSetting(name) && ValidUtf8(value) == value);
  Require(NamesFromJitFile(text, {0, 16, UINT64_MAX}).size() == 3);
  Require(NamesFromJitFile("DTiJ" + text, {0, 16, UINT64_MAX}).size() == 3);
  const Pattern pattern(text.substr(0, 16));
  Require(pattern.Nearest({text}).size() <= 1);
  pattern.Matches(text);
  pattern.MayBeNear(text);
  for (const std::string& safe : {JoinArguments(text), BoundedText(Demangle(text))})
    Require(ValidUtf8(safe) == safe);
}

}  // namespace
}  // namespace spind

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, std::min<size_t>(size, 512));
  input.PickValueInArray({spind::FuzzCode, spind::FuzzMerge, spind::FuzzWalk, spind::FuzzText})(
      input);
  return 0;
}
