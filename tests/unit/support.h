#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "daemon/reader/elf_file.h"

namespace spind {

inline std::unique_ptr<ElfFile> OpenElf(const std::string& path) {
  auto file = ElfFile::Open(Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC)));
  if (!file.ok()) throw std::runtime_error(path + ": " + MessageOf(file.status()));
  return *std::move(file);
}

inline std::map<std::string, Address> FunctionsOf(const ElfFile& file) {
  std::map<std::string, Address> functions;
  for (const uint32_t table : {SHT_DYNSYM, SHT_SYMTAB}) {
    file.ForEachSymbol(table, STT_FUNC, [&](const Symbol& symbol) {
      functions[std::string(symbol.name)] = symbol.address;
    });
  }
  return functions;
}

}  // namespace spind
