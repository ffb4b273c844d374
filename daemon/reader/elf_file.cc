#include "daemon/reader/elf_file.h"

#include <elfutils/libdwelf.h>
#include <fmt/format.h>

#include <cstring>

#include "daemon/reader/architecture.h"

namespace spind {

absl::StatusOr<std::unique_ptr<ElfFile>> ElfFile::Open(Fd file) {
  elf_version(EV_CURRENT);
  auto result = std::make_unique<ElfFile>();
  result->file_ = std::move(file);
  RETURN_IF_ERROR(result->Adopt(elf_begin(result->file_.get(), ELF_C_READ_MMAP, nullptr)));
  return result;
}

absl::StatusOr<std::unique_ptr<ElfFile>> ElfFile::FromBytes(std::string bytes) {
  elf_version(EV_CURRENT);
  auto result = std::make_unique<ElfFile>();
  result->own_bytes_ = std::move(bytes);
  RETURN_IF_ERROR(result->Adopt(elf_memory(result->own_bytes_.data(), result->own_bytes_.size())));
  return result;
}

std::unique_ptr<ElfFile> ElfFile::FromCode(Address start, std::string code) {
  auto result = std::make_unique<ElfFile>();
  const std::string& bytes = result->own_bytes_ = std::move(code);
  result->image_ = {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  result->segments_ = result->code_ = {{.p_vaddr = start, .p_filesz = bytes.size()}};
  return result;
}

absl::Status ElfFile::Adopt(Elf* elf) {
  elf_.reset(elf);
  GElf_Ehdr header;
  if (elf == nullptr || gelf_getehdr(elf, &header) == nullptr) {
    return absl::InvalidArgumentError("it is not an ELF file");
  }
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB ||
      header.e_machine != kElfMachine) {
    return absl::InvalidArgumentError("it is not 64-bit code for this architecture");
  }
  entry_ = header.e_entry;
  is_program_ = header.e_type == ET_EXEC;
  is_object_ = header.e_type == ET_REL;
  size_t bytes = 0;
  const char* image = elf_rawfile(elf, &bytes);
  if (image == nullptr) return absl::InvalidArgumentError("it cannot be mapped");
  image_ = {reinterpret_cast<const uint8_t*>(image), bytes};

  constexpr int kMaxSegments = 256;
  GElf_Phdr segment;
  for (int i = 0; i < kMaxSegments && gelf_getphdr(elf, i, &segment) != nullptr; ++i) {
    if (segment.p_type == PT_INTERP) is_program_ = true;
    if (segment.p_type == PT_GNU_EH_FRAME) frame_index_ = segment.p_vaddr;
    if (segment.p_type != PT_LOAD || segment.p_offset > bytes) continue;
    segment.p_filesz = std::min(segment.p_filesz, bytes - segment.p_offset);
    segments_.push_back(segment);
    if ((segment.p_flags & PF_X) != 0) code_.push_back(segment);
  }
  return absl::OkStatus();
}

std::optional<Address> ElfFile::AddressOf(FileOffset offset) const {
  for (const GElf_Phdr& segment : code_) {
    const uint64_t into = Raw(offset) - segment.p_offset;
    if (into < segment.p_filesz) return segment.p_vaddr + into;
  }
  return std::nullopt;
}

std::optional<FileOffset> ElfFile::OffsetOf(Address address) const {
  const std::span<const uint8_t> code = CodeFrom(address);
  if (code.empty()) return std::nullopt;
  return FileOffset{static_cast<uint64_t>(code.data() - image_.data())};
}

std::optional<uint64_t> ElfFile::BiasOfCode() const {
  return code_.empty() ? std::nullopt : std::optional(code_[0].p_vaddr - code_[0].p_offset);
}

std::span<const uint8_t> ElfFile::CodeFrom(Address address) const {
  return BytesIn(code_, address);
}

std::span<const uint8_t> ElfFile::BytesFrom(Address address) const {
  return BytesIn(segments_, address);
}

std::optional<uint64_t> ElfFile::WordAt(Address address) const {
  const std::span<const uint8_t> bytes = BytesFrom(address);
  uint64_t word = 0;
  if (bytes.size() < sizeof(word)) return std::nullopt;
  std::memcpy(&word, bytes.data(), sizeof(word));
  return word;
}

std::span<const uint8_t> ElfFile::Section(std::string_view name) const {
  std::span<const uint8_t> found;
  size_t names = 0;
  if (elf_getshdrstrndx(elf_.get(), &names) != 0) return found;
  ForEachSection(SHT_PROGBITS, [&](const GElf_Shdr& header, Elf_Data& data) {
    const char* own = elf_strptr(elf_.get(), names, header.sh_name);
    if (own != nullptr && own == name)
      found = {static_cast<const uint8_t*>(data.d_buf), data.d_size};
  });
  return found;
}

std::span<const uint8_t> ElfFile::BytesIn(const std::vector<GElf_Phdr>& segments,
                                          Address address) const {
  for (const GElf_Phdr& segment : segments) {
    const uint64_t into = address - segment.p_vaddr;
    if (into < segment.p_filesz)
      return image_.subspan(segment.p_offset + into, segment.p_filesz - into);
  }
  return {};
}

void ElfFile::ForEachSection(uint32_t type,
                             const std::function<void(const GElf_Shdr&, Elf_Data&)>& visit) const {
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_.get(), section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type != type) continue;
    if (Elf_Data* data = elf_getdata(section, nullptr); data != nullptr) visit(header, *data);
  }
}

size_t ElfFile::CountSymbols(uint32_t table) const {
  size_t count = 0;
  ForEachSection(
      table, [&](const GElf_Shdr&, Elf_Data& data) { count += data.d_size / sizeof(GElf_Sym); });
  return count;
}

void ElfFile::ForEachSymbol(uint32_t table, int type,
                            const std::function<void(const Symbol&)>& visit) const {
  ForEachSection(table, [&](const GElf_Shdr& header, Elf_Data& data) {
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(&data, i, &symbol) != nullptr; ++i) {
      if (GELF_ST_TYPE(symbol.st_info) != type || symbol.st_shndx == SHN_UNDEF) continue;
      const char* name = elf_strptr(elf_.get(), header.sh_link, symbol.st_name);
      if (name == nullptr || *name == '\0') continue;
      if (GElf_Shdr home{};
          is_object_ && gelf_getshdr(elf_getscn(elf_.get(), symbol.st_shndx), &home) != nullptr)
        symbol.st_value += home.sh_addr;
      visit({name, symbol.st_value, symbol.st_size, GELF_ST_BIND(symbol.st_info) != STB_LOCAL});
    }
  });
}

bool ElfFile::Imports(std::string_view start) const {
  bool found = false;
  ForEachSection(SHT_DYNSYM, [&](const GElf_Shdr& header, Elf_Data& data) {
    GElf_Sym symbol;
    for (int i = 0; !found && gelf_getsym(&data, i, &symbol) != nullptr; ++i) {
      if (symbol.st_shndx != SHN_UNDEF) continue;
      const char* name = elf_strptr(elf_.get(), header.sh_link, symbol.st_name);
      found = name != nullptr && std::string_view(name).starts_with(start);
    }
  });
  return found;
}

void ElfFile::ReadImports(const GElf_Shdr& header, Elf_Data& relocations) {
  Elf_Scn* table = elf_getscn(elf_.get(), header.sh_link);
  GElf_Shdr table_header;
  if (gelf_getshdr(table, &table_header) == nullptr) return;
  Elf_Data* symbols = elf_getdata(table, nullptr);
  GElf_Rela relocation;
  for (int i = 0; gelf_getrela(&relocations, i, &relocation) != nullptr; ++i) {
    GElf_Sym symbol;
    if (!FillsGotSlot(GELF_R_TYPE(relocation.r_info)) ||
        gelf_getsym(symbols, static_cast<int>(GELF_R_SYM(relocation.r_info)), &symbol) == nullptr) {
      continue;
    }
    const char* name = elf_strptr(elf_.get(), table_header.sh_link, symbol.st_name);
    if (name != nullptr) (*imports_)[relocation.r_offset] = name;
  }
}

std::string_view ElfFile::ImportAt(Address slot) {
  if (!imports_) {
    imports_.emplace();
    ForEachSection(SHT_RELA,
                   [this](const GElf_Shdr& header, Elf_Data& data) { ReadImports(header, data); });
  }
  const auto found = imports_->find(slot);
  return found == imports_->end() ? std::string_view() : found->second;
}

std::string ElfFile::BuildId() const {
  constexpr ssize_t kLongest = 64;
  const void* id = nullptr;
  const ssize_t bytes = dwelf_elf_gnu_build_id(elf_.get(), &id);
  if (bytes < 2 || bytes > kLongest) return "";
  return fmt::format("{:02x}", fmt::join(std::span(static_cast<const uint8_t*>(id), bytes), ""));
}

Dwarf_CFI* ElfFile::cfi() {
  if (!cfi_) cfi_.emplace(dwarf_getcfi_elf(elf_.get()));
  return cfi_->get();
}

}  // namespace spind
