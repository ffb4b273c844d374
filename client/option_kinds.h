// The kinds of option whose values need parsing. A wrong value throws CLI11's own error.
#pragma once

#include <CLI/CLI.hpp>

#include "client/commands/commands.h"

namespace spinctl {

CLI::Option* AddHosts(CLI::App& command, Route& route);
CLI::Option* AddPid(CLI::App& command, spind::v1::Target& target);
CLI::Option* AddJob(CLI::App& command, const std::string& help,
                    std::function<void(std::string)> take);
CLI::Option* AddDuration(CLI::App& command, const std::string& name, double& seconds,
                         const std::string& help, double shortest = 0.001);
void AddSince(CLI::App& command, double& seconds, const std::string& help);
void AddMoment(CLI::App& command, const std::string& name, std::optional<double>& seconds,
               const std::string& help);
CLI::Option* AddRepeatable(CLI::App& command, const std::string& name,
                           std::vector<std::string>& values, const std::string& help);

}  // namespace spinctl
