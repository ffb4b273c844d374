#include <exception>

#include "client/command_line.h"
#include "client/commands/commands.h"
#include "lib/base/standard_streams.h"

int main(int argc, char** argv) {
  spind::ReserveStandardStreams();
  try {
    return spinctl::RunCommandLine(argc, argv);
  } catch (const std::exception& error) {
    spinctl::Say(error.what());
    return 1;
  }
}
