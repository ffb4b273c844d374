#include "daemon/resolve/stack_store.h"

#include "daemon/resolve/merge.h"

namespace spind {
namespace {

constexpr size_t kNodeBytes = 112;
constexpr size_t kLocationBytes = 384;
constexpr size_t kFramesWhenFull = 7;
constexpr size_t kMaxAnnouncedStacks = 65536;
constexpr size_t kMaxCodeBytes = 8 << 20;
constexpr size_t kObjectBytes = sizeof(abi::WaitObject) + kLocationBytes + kNodeBytes;

uint64_t HashOf(const abi::WaitObject& object) {
  return absl::Hash<std::string_view>()({reinterpret_cast<const char*>(&object), sizeof(object)});
}

}  // namespace

CallKey ToCallKey(const abi::Call& call) {
  return {call.probe_id,
          call.has_shape != 0 ? std::optional(std::to_array(call.dimensions)) : std::nullopt};
}

StackStore::StackStore(Modules& modules, Symbolizer& symbolizer, size_t max_bytes)
    : modules_(modules), symbolizer_(symbolizer), max_bytes_(max_bytes) {}

LocationRef StackStore::Locate(Location::Kind kind, const ModuleRef& module, uint64_t offset,
                               bool is_return) {
  LocationRef& location = locations_[{kind, module ? module->id : ModuleId{}, offset, is_return}];
  if (!location) {
    location = std::make_shared<Location>(Location{kind, module, offset, is_return});
    symbolizer_.Add(module, location);
  }
  return location;
}

// Null for a frame that the interpreter makes for its own purposes.
LocationRef StackStore::Locate(const abi::PythonFrame& frame) {
  const PythonCode* code = nullptr;
  for (const Announced& announced : announced_) {
    if (const auto found = announced.codes.find(frame.code); found != announced.codes.end())
      code = found->second.get();
  }
  if (code == nullptr) return Locate(Location::Kind::kPython, nullptr, 0, false);
  if (code->first_line() == 0) return nullptr;
  const uint32_t line = code->LineAt(frame.instruction);
  const auto text = std::tie(code->name(), code->file(), line);
  const uint64_t hash = absl::Hash<std::decay_t<decltype(text)>>()(text);
  const size_t known = locations_.size();
  LocationRef location = Locate(Location::Kind::kPython, nullptr, hash, false);
  if (locations_.size() > known) {
    location->name.set_function(code->name());
    location->name.set_file(code->file());
    location->name.set_line(line);
  }
  return location;
}

// A job can wait for millions of files or peers. Their names may take an eighth of the memory.
LocationRef StackStore::Locate(std::shared_ptr<const abi::WaitObject> object) {
  if (objects_ * kObjectBytes > max_bytes_ / 8 &&
      !locations_.contains({Location::Kind::kObject, ModuleId{}, HashOf(*object), false})) {
    auto nameless = std::make_shared<abi::WaitObject>(*object);
    nameless->port = 0;
    nameless->path_start = abi::kPathAsTyped;
    std::ranges::fill(nameless->address, 0);
    std::ranges::fill(nameless->path, 0);
    object = std::move(nameless);
  }
  LocationRef location = Locate(Location::Kind::kObject, nullptr, HashOf(*object), false);
  if (!location->object) {
    location->object = std::move(object);
    ++objects_;
  }
  return location;
}

bool StackStore::IsEvalLoop(const abi::NativeFrame& frame) const {
  const ModuleRef module = modules_.Find(ModuleId{frame.module});
  if (!module) return false;
  const auto& ranges = module->info.python().eval_loop();
  return std::any_of(ranges.begin(), ranges.end(), [&](const internal::Range& range) {
    return range.start() <= frame.offset && frame.offset < range.end();
  });
}

Stack StackStore::Push(const Stack& caller, const LocationRef& location) {
  Stack& node = nodes_[{caller.get(), location.get()}];
  if (!node) node = std::make_shared<StackNode>(StackNode{caller, location});
  return node;
}

Stack StackStore::Intern(const RawStack& raw) {
  const bool full = bytes() > max_bytes_;
  shortened_ += full ? 1 : 0;
  if (bytes() > 2 * max_bytes_) return nullptr;
  std::vector<LocationRef> frames;
  std::vector<size_t> places;
  if (!full) {
    if (raw.object) frames.push_back(Locate(raw.object));
    for (const uint64_t& address : raw.kernel) {
      frames.push_back(
          Locate(Location::Kind::kKernel, nullptr, address, &address != raw.kernel.data()));
    }
    if (!raw.python.empty())
      places = PlacePythonFrames(raw, std::bind_front(&StackStore::IsEvalLoop, this));
  }
  size_t python = 0;
  const auto add_python_up_to = [&](size_t place) {
    for (; python < places.size() && places[python] <= place; ++python) {
      if (LocationRef location = Locate(raw.python[python])) frames.push_back(std::move(location));
    }
  };
  bool whole = raw.reached_root && raw.python_whole;
  for (size_t i = 0; i < raw.native.size(); ++i) {
    const abi::NativeFrame& frame = raw.native[i];
    const ModuleRef module = modules_.Find(ModuleId{frame.module});
    add_python_up_to(i);
    // If the Python walk stopped early, we stop too. The remaining native frames would seem to call
    // the last Python frame directly.
    const bool python_cut = !raw.python_whole && !places.empty() && places.back() < i;
    if (!module || python_cut || (full && i == kFramesWhenFull)) {
      whole = false;
      break;
    }
    frames.push_back(Locate(Location::Kind::kNative, module, frame.offset, frame.is_return != 0));
  }
  if (python < places.size()) whole = false;
  add_python_up_to(SIZE_MAX);
  if (!whole) frames.push_back(Locate(Location::Kind::kTruncated, nullptr, 0, false));

  Stack stack;
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) stack = Push(stack, *frame);
  return stack;
}

void StackStore::Announce(const AnnouncedStack& stack) {
  announced_[0].stacks[stack.hash] = Intern(stack.stack);
}

void StackStore::Announce(const AnnouncedCode& code) {
  Announced& announced = announced_[0];
  if (announced.code_bytes > 2 * kMaxCodeBytes) return;
  announced.code_bytes +=
      (announced.codes[code.head.code] = std::make_unique<PythonCode>(code))->bytes();
}

SampleContext StackStore::ContextOf(const abi::SampleKey& key) const {
  SampleContext context{nullptr, ThreadKey{key.waker}, ToCallKey(key.call), key.own_call != 0};
  for (const Announced& announced : announced_) {
    if (const auto found = announced.stacks.find(key.stack); found != announced.stacks.end())
      context.stack = found->second;
  }
  return context;
}

bool StackStore::HoldsTooMuch() const {
  return announced_[0].stacks.size() > kMaxAnnouncedStacks ||
         announced_[0].code_bytes > kMaxCodeBytes || bytes() > max_bytes_ * 3 / 4;
}

void StackStore::Age() { announced_[1] = std::exchange(announced_[0], {}); }

void StackStore::Sweep() {
  std::vector<NodeKey> unused;
  for (const auto& [key, node] : nodes_) {
    if (node.use_count() == 1) unused.push_back(key);
  }
  while (!unused.empty()) {
    const Stack caller = nodes_.extract(unused.back()).mapped()->caller;
    unused.pop_back();
    if (caller.use_count() == 2) unused.emplace_back(caller->caller.get(), caller->location.get());
  }
  absl::erase_if(locations_, [](const auto& entry) { return entry.second.use_count() == 1; });
  objects_ = extra_bytes_ = 0;
  for (const auto& [key, location] : locations_) {
    objects_ += location->object ? 1 : 0;
    extra_bytes_ += location->extra_bytes;
  }
  symbolizer_.Sweep();
}

size_t StackStore::bytes() const {
  return nodes_.size() * kNodeBytes + locations_.size() * kLocationBytes +
         objects_ * sizeof(abi::WaitObject) + extra_bytes_;
}

}  // namespace spind
