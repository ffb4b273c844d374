#pragma once

namespace spind {

// The main function of a reader, the process that parses jobs' files so that the daemon never does.
// A reader learns on standard input whose identity to take, and drops every capability. It then
// answers requests on that socket until the daemon closes it.
int ReaderMain();

}  // namespace spind
