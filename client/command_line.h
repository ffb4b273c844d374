#pragma once

namespace spinctl {

// Parses the arguments, and runs the command that they name. Returns the exit status.
int RunCommandLine(int argc, char** argv);

}  // namespace spinctl
