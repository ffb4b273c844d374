#include "daemon/resolve/stack_store.h"

namespace spind {
namespace {

constexpr size_t kNodeBytes = 112;
constexpr size_t kLocationBytes = 256;
constexpr size_t kFramesWhenFull = 6;
constexpr size_t kSitesPerQuestion = 128;

}  // namespace

StackStore::StackStore(Modules& modules, Readers& readers, size_t max_bytes)
    : modules_(modules), readers_(readers), max_bytes_(max_bytes) {}

LocationRef StackStore::Locate(Location::Kind kind, const ModuleRef& module, uint64_t offset,
                               bool is_return) {
  LocationRef& location = locations_[{kind, module ? module->id : ModuleId{}, offset, is_return}];
  if (!location) {
    location = std::make_shared<Location>(Location{kind, module, offset, is_return});
    if (module && module->readable()) undescribed_[module].push_back(location);
    // Where the kernel runs an instruction that a probe displaced. It is no loop.
    if (module && module->path == "[uprobes]") location->facts.emplace();
  }
  return location;
}

Stack StackStore::Push(const Stack& caller, const LocationRef& location) {
  Stack& node = nodes_[{caller.get(), location.get()}];
  if (!node) node = std::make_shared<StackNode>(StackNode{caller, location});
  return node;
}

Stack StackStore::Intern(const RawStack& raw) {
  if (bytes() > 2 * max_bytes_) return nullptr;
  const bool full = bytes() > max_bytes_;
  std::vector<LocationRef> frames;
  for (const uint64_t address : raw.kernel) {
    if (!full) frames.push_back(Locate(Location::Kind::kKernel, nullptr, address, !frames.empty()));
  }
  bool whole = raw.reached_root;
  for (const abi::NativeFrame& frame : raw.native) {
    const ModuleRef module = modules_.Find(ModuleId{frame.module});
    if (!module || (full && frames.size() == kFramesWhenFull)) {
      whole = false;
      break;
    }
    frames.push_back(Locate(Location::Kind::kNative, module, frame.offset, frame.is_return != 0));
  }
  if (!whole) frames.push_back(Locate(Location::Kind::kTruncated, nullptr, 0, false));

  Stack stack;
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) stack = Push(stack, *frame);
  return stack;
}

void StackStore::DescribeNew() {
  for (auto& [module, locations] : std::exchange(undescribed_, {})) {
    for (size_t first = 0; first < locations.size(); first += kSitesPerQuestion) {
      const auto* begin = &locations[first];
      Describe(module, {begin, begin + std::min(kSitesPerQuestion, locations.size() - first)});
    }
  }
}

void StackStore::Describe(const ModuleRef& module, std::vector<LocationRef> locations) {
  internal::Request request;
  for (const LocationRef& location : locations) {
    internal::Site& site = *request.mutable_classify()->add_sites();
    site.set_offset(location->offset);
    site.set_is_return(location->is_return);
  }
  const uid_t user = module->owner.uid;
  ++open_questions_[user];
  readers_.Ask(module, std::move(request),
               [this, user, locations = std::move(locations)](const internal::Reply& reply) {
                 if (--open_questions_[user] == 0) open_questions_.erase(user);
                 if (std::ssize(locations) != reply.facts_size()) return;
                 for (int i = 0; i < reply.facts_size(); ++i) locations[i]->facts = reply.facts(i);
               });
}

bool StackStore::Describing(uid_t user) const {
  return user == 0 ? !open_questions_.empty() : open_questions_.contains(user);
}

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
}

size_t StackStore::bytes() const {
  return nodes_.size() * kNodeBytes + locations_.size() * kLocationBytes;
}

}  // namespace spind
