#include "client/completion.h"

#include <fmt/format.h>

#include "absl/strings/str_replace.h"

namespace spinctl {
namespace {

// Returns the values that an option accepts, if it has a fixed set. CLI11 describes them as {a,b}.
std::string ChoicesOf(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  const size_t open = type.find('{');
  if (open == std::string::npos) return "";
  return absl::StrReplaceAll(type.substr(open + 1, type.find('}') - open - 1), {{",", " "}});
}

bool TakesPath(const CLI::Option& option) {
  return option.get_positional() || option.get_option_text() == "FILE" ||
         option.get_option_text() == "PATH";
}

std::vector<std::string> NamesOf(const CLI::Option& option) {
  std::vector<std::string> names;
  for (const std::string& name : option.get_snames()) names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) names.push_back("--" + name);
  return names;
}

std::string BashAction(const CLI::Option& option) {
  const std::string choices = ChoicesOf(option);
  if (!choices.empty()) return fmt::format("_spinctl_offer -W '{}'", choices);
  if (option.check_lname("pid")) return R"sh(_spinctl_offer -W "$(cd /proc && echo [0-9]*)")sh";
  return TakesPath(option) ? "compopt -o default" : "COMPREPLY=()";
}

std::string BashCases(const CLI::App& command) {
  std::string cases;
  std::vector<std::string> flags;
  std::string otherwise = "COMPREPLY=()";
  for (const CLI::Option* option : command.get_options()) {
    const std::vector<std::string> names = NamesOf(*option);
    flags.insert(flags.end(), names.begin(), names.end());
    const std::string action = BashAction(*option);
    if (option->get_positional()) otherwise = action;
    if (!names.empty() && option->get_expected_min() > 0) {
      std::vector<std::string> patterns;
      patterns.reserve(names.size());
      for (const std::string& name : names)
        patterns.push_back(fmt::format("{}:{}:*", command.get_name(), name));
      cases += fmt::format("        {}) {} ;;\n", fmt::join(patterns, " | "), action);
    }
  }
  return fmt::format("{0}        {1}:*:-*) _spinctl_offer -W '{2}' ;;\n        {1}:*) {3} ;;\n",
                     cases, command.get_name(), fmt::join(flags, " "), otherwise);
}

std::string Bash(const CLI::App& app) {
  std::vector<std::string> names;
  std::string cases;
  for (const CLI::App* command : app.get_subcommands(nullptr)) {
    names.push_back(command->get_name());
    cases += BashCases(*command);
  }
  return fmt::format(R"sh(# shellcheck shell=bash
_spinctl_offer() {{ mapfile -t COMPREPLY < <(compgen "$@" -- "${{COMP_WORDS[COMP_CWORD]}}"); }}

_spinctl() {{
    local command i
    for ((i = 1; i < COMP_CWORD; i++)); do
        case ${{COMP_WORDS[i]}} in
            --) if ((i + 1 == COMP_CWORD)); then _spinctl_offer -c; fi; compopt -o default; return ;;
            {0}) command=${{command:-${{COMP_WORDS[i]}}}} ;;
        esac
    done
    case ${{command:-}}:${{COMP_WORDS[COMP_CWORD - 1]}}:${{COMP_WORDS[COMP_CWORD]}} in
{1}        :--socket:*) compopt -o default ;;
        *) _spinctl_offer -W '{2} --help --json --socket --version' ;;
    esac
}}
complete -F _spinctl spinctl
)sh",
                     fmt::join(names, " | "), cases, fmt::join(names, " "));
}

std::string ZshText(const std::string& text) {
  return absl::StrReplaceAll(text, {{"'", "'\\''"}, {"[", "\\["}, {"]", "\\]"}, {":", "\\:"}});
}

std::string ZshCase(const CLI::App& command) {
  std::string text = fmt::format("        {}) _arguments", command.get_name());
  for (const CLI::Option* option : command.get_options()) {
    const std::string choices = ChoicesOf(*option);
    const std::string action = !choices.empty()             ? "(" + choices + ")"
                               : option->check_lname("pid") ? "_pids"
                               : TakesPath(*option)         ? "_files"
                                                            : " ";
    const std::string help = ZshText(option->get_description());
    if (option->get_positional()) text += fmt::format(" \\\n            ':{}:{}'", help, action);
    for (const std::string& name : NamesOf(*option))
      text += fmt::format(" \\\n            '{}[{}]{}'", name, help,
                          option->get_expected_min() > 0 ? ":value:" + action : "");
  }
  return text + " ;;\n";
}

std::string Zsh(const CLI::App& app) {
  std::string commands;
  std::string cases;
  for (const CLI::App* command : app.get_subcommands(nullptr)) {
    commands += fmt::format("        '{}:{}'\n", command->get_name(),
                            absl::StrReplaceAll(command->get_description(), {{"'", "'\\''"}}));
    cases += ZshCase(*command);
  }
  return fmt::format(R"sh(#compdef spinctl
_spinctl() {{
    local -a choices=(
{}    )
    local dashes=${{words[(i)--]}}
    if ((dashes < CURRENT)); then
        shift $dashes words
        ((CURRENT -= dashes))
        _normal
        return
    fi
    if ((CURRENT == 2)); then
        _describe command choices
        return
    fi
    shift words
    ((CURRENT--))
    case $words[1] in
{}    esac
}}
if [[ $funcstack[1] == _spinctl ]]; then _spinctl "$@"; else compdef _spinctl spinctl; fi
)sh",
                     commands, cases);
}

}  // namespace

std::string Completions(const CLI::App& app, const std::string& shell) {
  return shell == "bash" ? Bash(app) : Zsh(app);
}

}  // namespace spinctl
