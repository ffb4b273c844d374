// Every question that the daemon asks a reader about a job's file.
#include "daemon/reader/module_reader.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  auto file = spind::ElfFile::FromBytes(std::string(data, data + size));
  if (!file.ok()) return 0;
  spind::ModuleReader reader(*std::move(file), "/nonexistent/file");
  reader.Inspect();
  const std::vector<spind::abi::Rule> rules = reader.RulesOfPage(0);
  if (rules.empty() || rules.front().start != 0) abort();

  spind::internal::Request classify;
  for (const spind::abi::Rule& rule : rules) {
    if (classify.classify().sites_size() > 64) break;
    for (const bool is_return : {false, true}) {
      spind::internal::Site& site = *classify.mutable_classify()->add_sites();
      site.set_offset(rule.start + (is_return ? 4 : 0));
      site.set_is_return(is_return);
    }
  }
  spind::internal::Request name;
  *name.mutable_name() = classify.classify();
  spind::internal::Request find;
  for (const char* pattern : {"*", "mistyped"}) find.mutable_find()->add_patterns(pattern);
  find.mutable_find()->set_most(16);
  for (const auto* request : {&classify, &name, &find}) {
    // The daemon could not parse a name that is not UTF-8.
    spind::internal::Reply reply;
    if (!reply.ParseFromString(reader.Answer(*request).SerializeAsString())) abort();
  }
  return 0;
}
