// Every question about JIT code. The input is the process's memory, and is read as code, as a list
// for debuggers, and as the objects in that list.
#include "daemon/reader/jit_reader.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr uint64_t kStart = 0x10000;
  constexpr uint64_t kList = 0x100;
  constexpr uint64_t kCodeBytes = 512;
  // The list's first entry is the whole input, and the input itself says where the next is.
  const std::array<uint64_t, 7> list = {1, 0,      kList + 24, size > 0 ? kStart + data[0] : 0,
                                        0, kStart, size};
  bool gone = false;
  const auto memory = [&](uint64_t address, size_t bytes) {
    const bool in_list = address < kStart;
    const std::string_view all =
        in_list ? std::string_view(reinterpret_cast<const char*>(list.data()), sizeof(list))
                : std::string_view(reinterpret_cast<const char*>(data), size);
    const uint64_t at = address - (in_list ? kList : kStart);
    return std::string(gone || at > all.size() ? "" : all.substr(at, bytes));
  };
  spind::JitReader reader;
  std::array<spind::internal::Request, 3> requests;
  requests[0].set_rules_of_page(0);
  for (uint64_t at = 0; at < std::min(size, kCodeBytes); at += 61) {
    spind::internal::Site& site = *requests[1].mutable_classify()->add_sites();
    site.set_offset(kStart + at);
    site.set_is_return(at % 2 == 1);
  }
  *requests[2].mutable_name() = requests[1].classify();
  for (spind::internal::Request& request : requests) {
    request.mutable_jit()->set_start(kStart);
    request.mutable_jit()->set_end(kStart + kCodeBytes);
    request.mutable_jit()->add_descriptors(kList);
    spind::internal::Reply reply;
    if (!reply.ParseFromString(reader.Answer(request, memory).SerializeAsString())) abort();
    gone = size % 2 == 0;
  }
  return 0;
}
