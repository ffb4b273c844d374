#include "daemon/base/users.h"

#include <pwd.h>

#include <array>
#include <map>
#include <mutex>

#include "absl/strings/numbers.h"
#include "daemon/base/text.h"
#include "daemon/base/types.h"

namespace spind {

std::optional<uid_t> FindUser(const std::string& user) {
  if (uid_t uid = 0; absl::SimpleAtoi(user, &uid)) return uid;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> buffer{};
  getpwnam_r(user.c_str(), &entry, buffer.data(), buffer.size(), &found);
  return found == nullptr ? std::nullopt : std::optional(found->pw_uid);
}

std::string NameOfUser(uid_t uid) {
  constexpr size_t kMaxRemembered = 16384;
  constexpr auto kAskAgain = std::chrono::minutes(10);
  static std::mutex mutex;
  static std::map<uid_t, std::pair<std::string, Instant>> names;
  std::unique_lock lock(mutex);
  if (const auto known = names.find(uid);
      known != names.end() && Clock::now() - known->second.second < kAskAgain)
    return known->second.first;
  lock.unlock();
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> buffer{};
  getpwuid_r(uid, &entry, buffer.data(), buffer.size(), &found);
  lock.lock();
  if (names.size() >= kMaxRemembered) names.clear();
  // We keep a known name while the directory service is down, so that metrics keep their labels.
  auto& [name, asked] = names[uid];
  if (found != nullptr) name = BoundedText(found->pw_name);
  asked = Clock::now();
  return name;
}

}  // namespace spind
