#define SHARED
#include "bpf/state.h"

char kLicense[] SEC("license") = "Dual BSD/GPL";
