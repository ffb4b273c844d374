#pragma once

#include <CLI/CLI.hpp>
#include <string>

namespace spinctl {

// The script that completes the commands and options of `app`, for "bash" or "zsh".
std::string Completions(const CLI::App& app, const std::string& shell);

}  // namespace spinctl
