#pragma once

namespace spind {

// The whole life of a reader: the process that parses jobs' files so that the daemon never does.
// It learns on standard input whose identity to take, drops every capability, and then answers
// requests there until the daemon closes it.
int ReaderMain();

}  // namespace spind
