// The generated skeleton, which names the ABI's types without their namespace.
#pragma once

#include <bpf/bpf.h>

#include "bpf/abi/ledger.h"

using spind::abi::Control;        // NOLINT(misc-unused-using-decls)
using spind::abi::Settings;       // NOLINT(misc-unused-using-decls)
using spind::abi::ThreadReading;  // NOLINT(misc-unused-using-decls)

#include "spind.skel.h"
