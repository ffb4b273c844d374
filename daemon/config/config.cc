#include "daemon/config/config.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <functional>

#include "absl/strings/ascii.h"
#include "daemon/base/text.h"
#include "daemon/base/users.h"
#include "daemon/config/features.h"
#include "lib/base/spelling.h"

namespace spind {
namespace {

constexpr size_t kMaxConfigBytes = 256 << 10;
constexpr ptrdiff_t kMostDotsInALine = 256;

// Stores one setting. Returns "" if the value is valid, or else a description of valid values.
using Reader = std::function<std::string(const toml::node&)>;

Reader Path(std::string& into) {
  return [&into](const toml::node& node) {
    into = node.value_exact<std::string>().value_or("?");
    const bool valid = into.empty() ||
                       ((into[0] == '/' || into[0] == '@') && into.find('\0') == std::string::npos);
    return valid ? "" : "a path that starts with /, in straight quotes";
  };
}

Reader Switch(bool& into) {
  return [&into](const toml::node& node) {
    into = node.value_or(false);
    return node.is_boolean() ? "" : "true or false, with no quotes";
  };
}

template <typename Number>
Reader Amount(Number& into, double least, double most) {
  return [&into, least, most](const toml::node& node) {
    const double value = node.is_number() ? node.value_or(-1.0) : -1;
    if (!(value >= least && value <= most))
      return fmt::format("a number from {} to {}, with no quotes or unit", least, most);
    into = static_cast<Number>(value);
    return std::string();
  };
}

Reader Where(std::optional<HostPort>& into, int64_t usual_port) {
  return [&into, usual_port](const toml::node& node) {
    const std::string text = node.value_exact<std::string>().value_or("?");
    const auto address = HostPort::Parse(text);
    if (address.ok()) into = *address;
    return address.ok() || text.empty()
               ? ""
               : fmt::format(R"("HOST:PORT", as in "0.0.0.0:{}")",
                             node.value_exact<int64_t>().value_or(usual_port));
  };
}

Reader Layout(CgroupLayouts& into, const char* scheduler) {
  return [&into, scheduler](const toml::node& node) {
    const std::string pattern = node.value_exact<std::string>().value_or("none");
    const absl::Status added = pattern.empty() ? absl::OkStatus() : into.Add(scheduler, pattern);
    return added.ok()
               ? ""
               : fmt::format(R"(a pattern in single quotes, as in '/batch/(?P<job>\d+)' ({}))",
                             BoundedText(MessageOf(added)));
  };
}

std::string OneOf(const toml::node& node, const std::vector<std::string_view>& choices) {
  const bool valid =
      std::count(choices.begin(), choices.end(), node.value_or(std::string_view())) > 0;
  return valid ? "" : fmt::format("one of \"{}\"", fmt::join(choices, "\", \""));
}

std::string ReadFeatures(const toml::node& node, std::vector<std::string>& into) {
  Features features;
  std::vector<std::string_view> names;
  for (const Feature* feature : features.All()) names.push_back(feature->name);
  if (!node.is_array()) return "a list in [ ], each " + OneOf(toml::value<int64_t>(0), names);
  for (const toml::node& item : *node.as_array()) {
    if (std::string wanted = OneOf(item, names); !wanted.empty()) return "a list, each " + wanted;
    into.emplace_back(item.value_or(""));
  }
  return "";
}

class ConfigParser {
 public:
  explicit ConfigParser(std::string path) : path_(std::move(path)) {}

  // What is wrong with a line that is not TOML, if it is that of a setting. Otherwise "".
  std::string Explain(std::string_view line) const {
    const std::string key(absl::StripAsciiWhitespace(std::string(line.substr(0, line.find('=')))));
    const auto reader = readers_.find(key);
    if (reader == readers_.end()) return "";
    return fmt::format("{} must be {}", key, reader->second(toml::table()));
  }

  absl::StatusOr<Config> Parse(const toml::table& file) {
    // Read the settings in the file's order, so that we report the first mistake.
    std::multimap<uint32_t, std::pair<std::string, const toml::node*>> lines;
    for (const auto& [key, node] : file)
      lines.emplace(key.source().begin.line, std::pair(std::string(key.str()), &node));
    for (const auto& [line, entry] : lines) RETURN_IF_ERROR(Read(entry.first, *entry.second));
    return config_;
  }

 private:
  absl::Status Mistake(const toml::node& node, const std::string& what) const {
    return absl::InvalidArgumentError(
        fmt::format("{}:{}: {}", path_, node.source().begin.line, what));
  }

  absl::Status Read(const std::string& key, const toml::node& node) {
    if (key == "monitors") {
      if (node.is_table()) return ReadMonitors("", *node.as_table());
      return Mistake(node,
                     R"(monitors is a section: write [monitors], and under it "NAME" = "all")");
    }
    const auto reader = readers_.find(key);
    if (reader == readers_.end()) {
      std::vector<std::string_view> known = {"monitors"};
      for (const auto& [name, unused] : readers_) known.push_back(name);
      const std::string_view likely = LikelyWord(key, known);
      return Mistake(node,
                     fmt::format("there is no {} {:?}. {}", node.is_table() ? "section" : "setting",
                                 BoundedText(key),
                                 node.is_table() && likely != "monitors"
                                     ? "The only one is [monitors], and the settings come before it"
                                 : !likely.empty()
                                     ? fmt::format("Did you mean {}?", likely)
                                     : fmt::format("The settings are {}", fmt::join(known, ", "))));
    }
    const std::string wanted = reader->second(node);
    return wanted.empty() ? absl::OkStatus()
                          : Mistake(node, fmt::format("{} must be {}", key, wanted));
  }

  // TOML parses an unquoted name with dots as nested tables.
  absl::Status ReadMonitors(const std::string& prefix, const toml::table& table) {
    for (const auto& [key, node] : table) {
      const std::string name = prefix + absl::AsciiStrToLower(std::string(key.str()));
      if (readers_.contains(name) && node.value_exact<std::string>() != "all")
        return Mistake(
            node, fmt::format("{} is a setting, not a monitor. Move it above [monitors]", name));
      RETURN_IF_ERROR(node.is_table() ? ReadMonitors(name + ".", *node.as_table())
                                      : ReadMonitor(name, node));
    }
    return absl::OkStatus();
  }

  absl::Status ReadMonitor(const std::string& name, const toml::node& node) {
    if (!HostPort::Parse(name + ":1").ok())
      return Mistake(
          node, fmt::format("{:?} is not a DNS name. Give the one in the monitor's certificate",
                            BoundedText(name)));
    std::vector<uid_t>& users = config_.monitors[name];
    if (node.value_exact<std::string>() == "all") {
      users = {0};
      return absl::OkStatus();
    }
    if (!node.is_array() || node.as_array()->empty())
      return Mistake(node, fmt::format(R"({} must be "all", or a list of users in [ ])", name));
    for (const toml::node& item : *node.as_array()) {
      const std::string user = item.is_integer() ? std::to_string(item.value_or(int64_t{-1}))
                                                 : item.value_or(std::string());
      const std::optional<uid_t> uid = FindUser(user);
      if (!uid)
        return Mistake(
            item, fmt::format("there is no user {:?}. Give a name that `id` knows, or a number",
                              BoundedText(user)));
      if (*uid == 0)
        return Mistake(item, R"(to be root is to see every user. Write "all" if you mean that)");
      users.push_back(*uid);
    }
    return absl::OkStatus();
  }

  std::string path_;
  Config config_;
  const std::map<std::string, Reader> readers_ = {
      {"socket", Path(config_.socket)},
      {"history_mb", Amount(config_.engine.history_mb, 1, 65536)},
      {"counters",
       [this](const toml::node& node) {
         config_.engine.counters = node.value_or("");
         return OneOf(node, {"never", "recordings", "always"});
       }},
      {"events", Path(config_.engine.events_file)},
      {"disable",
       [this](const toml::node& node) {
         return ReadFeatures(node, config_.engine.disabled_features);
       }},
      {"state_dir", Path(config_.state_dir)},
      {"keep_days", Amount(config_.keep_days, 0.001, 36500)},
      {"keep_mb", Amount(config_.keep_mb, 0.001, 1000000)},
      {"listen", Where(config_.listen, kDefaultPort)},
      {"tls_dir", Path(config_.tls_dir)},
      {"munge", Switch(config_.munge)},
      {"munge_socket", Path(config_.munge_socket)},
      {"metrics", Where(config_.metrics, kDefaultPort + 1)},
      {"metrics_need_certificate", Switch(config_.metrics_need_certificate)},
      {"metrics_show_names", Switch(config_.metrics_show_names)},
      {"slurm_cgroup", Layout(config_.engine.job_cgroups, "slurm")},
      {"pbs_cgroup", Layout(config_.engine.job_cgroups, "pbs")},
      {"lsf_cgroup", Layout(config_.engine.job_cgroups, "lsf")},
  };
};

std::vector<std::string_view> LinesOf(std::string_view text) {
  std::vector<std::string_view> lines;
  for (size_t start = 0; start <= text.size(); start += lines.back().size() + 1)
    lines.push_back(text.substr(start, text.find('\n', start) - start));
  return lines;
}

}  // namespace

absl::StatusOr<Config> ParseConfig(std::string_view text, const std::string& path) {
  if (text.size() > kMaxConfigBytes)
    return absl::ResourceExhaustedError(fmt::format(
        "{}:1: the file is larger than the limit of {} KB. Check that it is the right one", path,
        kMaxConfigBytes >> 10));
  if (text.find('\0') != std::string_view::npos)
    return absl::InvalidArgumentError(path +
                                      ":1: the file is UTF-16, or not text. Save it as UTF-8");
  const std::vector<std::string_view> lines = LinesOf(text);
  for (size_t i = 0; i < lines.size(); ++i) {
    // The TOML parser recurses on each part of a dotted key, so too many would overflow the stack.
    if (std::count(lines[i].begin(), lines[i].end(), '.') > kMostDotsInALine)
      return absl::InvalidArgumentError(
          fmt::format("{}:{}: the line has over {} dots. Split it", path, i + 1, kMostDotsInALine));
  }
  try {
    return ConfigParser(path).Parse(toml::parse(text));
  } catch (const toml::parse_error& error) {
    const size_t number = std::clamp<size_t>(error.source().begin.line, 1, lines.size());
    const std::string_view line = lines[number - 1];
    // A value in quotes, or one that is given twice, has another fault than its kind.
    const bool is_bare = line.find_first_of("\"'[") == std::string_view::npos &&
                         error.description().find("redefine") == std::string_view::npos;
    const std::string wanted = is_bare ? ConfigParser(path).Explain(line) : "";
    return absl::InvalidArgumentError(fmt::format(
        "{}:{}: cannot read {:?}: {}", path, number, ValidUtf8(line.substr(0, 80)),
        wanted.empty() ? ValidUtf8(error.description()) +
                             ". Write `key = value` in UTF-8, with text in straight quotes"
                       : wanted));
  }
}

absl::StatusOr<Config> LoadConfig(const std::string& path) {
  const auto text = ReadFile(path, kMaxConfigBytes + 1);
  if (text.ok()) return ParseConfig(*text, path);
  return absl::NotFoundError(MessageOf(SystemError("cannot read the settings in " + path)) +
                             ". Name another file with --config");
}

}  // namespace spind
