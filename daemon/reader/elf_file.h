#pragma once

#include <elfutils/libdw.h>
#include <gelf.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/base/types.h"
#include "lib/base/fd.h"

namespace spind {

// An address as the file itself gives it, before any relocation.
using Address = uint64_t;

struct Symbol {
  std::string_view name;
  Address address;
  uint64_t size;
  bool global;
};

// A 64-bit ELF file for this architecture. Nothing in it is trusted. Names and bytes stay valid as
// long as the file does.
class ElfFile {
 public:
  static absl::StatusOr<std::unique_ptr<ElfFile>> Open(Fd file);
  static absl::StatusOr<std::unique_ptr<ElfFile>> FromBytes(std::string bytes);
  // Bare machine code, as a file that has one segment and nothing else.
  static std::unique_ptr<ElfFile> FromCode(Address start, std::string code);

  // These three cover executable segments only.
  std::optional<Address> AddressOf(FileOffset offset) const;
  std::optional<FileOffset> OffsetOf(Address address) const;
  std::span<const uint8_t> CodeFrom(Address address) const;
  // By how much an address in the first of them exceeds its offset.
  std::optional<uint64_t> BiasOfCode() const;

  // Initialised data in any segment.
  std::span<const uint8_t> BytesFrom(Address address) const;
  std::optional<uint64_t> WordAt(Address address) const;

  std::span<const uint8_t> Section(std::string_view name) const;
  std::span<const uint8_t> image() const { return image_; }
  Elf* elf() const { return elf_.get(); }
  Address entry() const { return entry_; }
  bool is_program() const { return is_program_; }
  // The address of .eh_frame_hdr; 0 if there is none.
  Address frame_index() const { return frame_index_; }

  // `table` is SHT_DYNSYM or SHT_SYMTAB.
  size_t CountSymbols(uint32_t table) const;
  // Visits each symbol of one STT_ type that the file defines.
  void ForEachSymbol(uint32_t table, int type,
                     const std::function<void(const Symbol&)>& visit) const;

  // Whether the file imports a symbol whose name begins with `start`.
  bool Imports(std::string_view start) const;
  // The function whose address the loader puts in this slot of the GOT. Empty if there is none.
  std::string_view ImportAt(Address slot);

  // In hexadecimal. Empty if there is none.
  std::string BuildId() const;

  // Null if the file has no .eh_frame.
  Dwarf_CFI* cfi();

 private:
  struct Close {
    void operator()(Elf* elf) const { elf_end(elf); }
    void operator()(Dwarf_CFI* cfi) const { dwarf_cfi_end(cfi); }
  };

  absl::Status Adopt(Elf* elf);
  void ForEachSection(uint32_t type,
                      const std::function<void(const GElf_Shdr&, Elf_Data&)>& visit) const;
  std::span<const uint8_t> BytesIn(const std::vector<GElf_Phdr>& segments, Address address) const;
  void ReadImports(const GElf_Shdr& header, Elf_Data& relocations);

  Fd file_;
  std::string own_bytes_;
  std::unique_ptr<Elf, Close> elf_;
  std::optional<std::unique_ptr<Dwarf_CFI, Close>> cfi_;
  std::span<const uint8_t> image_;
  std::vector<GElf_Phdr> code_;
  std::vector<GElf_Phdr> segments_;
  Address entry_ = 0;
  Address frame_index_ = 0;
  bool is_program_ = false;
  bool is_object_ = false;  // its symbols count from the starts of their sections
  std::optional<absl::flat_hash_map<Address, std::string_view>> imports_;
};

}  // namespace spind
