// Builds a manual page from a program's own options, so that the two cannot differ.
#pragma once

#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"

namespace spind {

inline std::string ManualText(const std::string& text) {
  return "\\&" + absl::StrReplaceAll(text, {{"\\", "\\e"}, {"-", "\\-"}, {"\n", "\n\\&"}}) + "\n";
}

inline std::string ManualOptions(const CLI::App& command,
                                 const CLI::App* except_those_of = nullptr) {
  std::string text;
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group().empty() ||
        (except_those_of != nullptr &&
         except_those_of->get_option_no_throw(option->get_name()) != nullptr))
      continue;
    text += ".TP\n" +
            ManualText(fmt::format("{} {}", option->get_name(option->get_positional(), true),
                                   option->get_option_text())) +
            ManualText(option->get_description());
  }
  return text;
}

// `end` is troff.
inline std::string ManualPage(const CLI::App& app, int section, std::string_view summary,
                              std::string_view end) {
  const auto commands = app.get_subcommands(nullptr);
  std::string text = fmt::format(
      ".TH {0} {1} \"\" \"{2} {3}\"\n.SH NAME\n{2} \\- {4}\n.SH SYNOPSIS\n.B "
      "{2}\n{5}[OPTIONS]\n.SH DESCRIPTION\n{6}.SH OPTIONS\n{7}",
      absl::AsciiStrToUpper(app.get_name()), section, app.get_name(), SPIND_VERSION, summary,
      commands.empty() ? "" : "COMMAND ", ManualText(app.get_description()), ManualOptions(app));
  if (!commands.empty()) text += ".SH COMMANDS\n";
  for (const CLI::App* command : commands) {
    text += fmt::format(".SS {}\n{}", command->get_name(),
                        ManualText(command->get_description() + "."));
    // A command has its parent's footer unless it was given its own.
    if (!command->get_footer().empty() && command->get_footer() != app.get_footer())
      text += ManualText(command->get_footer());
    text += ManualOptions(*command, &app);
  }
  if (!app.get_footer().empty())
    text += ".SH EXAMPLES\n.nf\n" +
            ManualText(app.get_footer().substr(app.get_footer().find('\n') + 1)) + ".fi\n";
  return text + std::string(end);
}

}  // namespace spind
