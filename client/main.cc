#include <exception>

#include "client/command_line.h"
#include "client/commands/commands.h"

int main(int argc, char** argv) {
  try {
    return spinctl::RunCommandLine(argc, argv);
  } catch (const std::exception& error) {
    spinctl::Say(error.what());
    return 1;
  }
}
