// Maps a package's ELF object into executable memory. The object names no outside symbol and has no writable data, so
// loading is a copy and a few PC-relative fixes, and needs neither a linker nor LLVM.
#pragma once

#include <pantile/core/extents.hpp>

#include <elf.h>
#include <sys/mman.h>

#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace pantile::detail::cpu {

class loaded_object {
 public:
  explicit loaded_object(std::string_view file) {
    const auto header = read<Elf64_Ehdr>(file, 0);
    require(file.starts_with(ELFMAG) && header.e_type == ET_REL && header.e_machine == EM_X86_64);
    std::vector<section> sections;
    std::size_t bytes = 0;
    for (std::size_t number = 0; number < header.e_shnum; ++number) {
      section& next = sections.emplace_back(section{read<Elf64_Shdr>(file, header.e_shoff, number)});
      next.contents = slice(file, next.header.sh_offset, next.header.sh_size);
      if (!next.is_mapped()) continue;
      require(next.header.sh_addralign <= alignment);
      next.place = bytes;
      bytes += round_up(std::ssize(next.contents), alignment);
    }
    require(bytes > 0);
    void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) throw std::bad_alloc();
    memory_.reset(static_cast<char*>(start), [bytes](char* mapped) { ::munmap(mapped, bytes); });
    for (const section& each : sections) {
      if (each.is_mapped()) each.contents.copy(memory_.get() + each.place, each.contents.size());
    }
    for (const section& each : sections) {
      if (each.header.sh_type == SHT_RELA) relocate(each, sections);
      if (each.header.sh_type == SHT_SYMTAB) list_functions(each, sections);
    }
    if (::mprotect(start, bytes, PROT_READ | PROT_EXEC) != 0)
      refuse("this system forbids running generated code; link an object from --emit object instead");
  }

  [[nodiscard]] bool has(const std::string& name) const { return functions_.contains(name); }

  template <class Function>
  [[nodiscard]] Function* function(const std::string& name) const {
    const auto found = functions_.find(name);
    if (found == functions_.end()) refuse("the package lacks the code of {}", name);
    return reinterpret_cast<Function*>(memory_.get() + found->second);
  }

 private:
  static constexpr std::int64_t alignment = 64;

  struct section {
    Elf64_Shdr header;
    std::string_view contents;
    std::size_t place = 0;
    [[nodiscard]] bool is_mapped() const { return (header.sh_flags & SHF_ALLOC) != 0; }
  };

  static void require(bool holds) {
    if (!holds) refuse("the package's code is not an object that pantile made for the CPU");
  }

  static std::string_view slice(std::string_view bytes, std::size_t start, std::size_t count) {
    require(start <= bytes.size() && count <= bytes.size() - start);
    return bytes.substr(start, count);
  }

  template <class Record>
  static Record read(std::string_view bytes, std::size_t start, std::size_t number = 0) {
    Record record{};
    slice(bytes, start + (number * sizeof record), sizeof record).copy(reinterpret_cast<char*>(&record), sizeof record);
    return record;
  }

  static const section& numbered(const std::vector<section>& sections, std::size_t number) {
    require(number < sections.size());
    return sections[number];
  }

  static std::size_t place_of(const Elf64_Sym& symbol, const std::vector<section>& sections) {
    const section& home = numbered(sections, symbol.st_shndx);
    require(home.is_mapped() && symbol.st_value < home.contents.size());
    return home.place + symbol.st_value;
  }

  void relocate(const section& table, const std::vector<section>& sections) {
    const section& patched = numbered(sections, table.header.sh_info);
    for (std::size_t number = 0; number < table.contents.size() / sizeof(Elf64_Rela); ++number) {
      const auto entry = read<Elf64_Rela>(table.contents, 0, number);
      const auto kind = ELF64_R_TYPE(entry.r_info);
      require(patched.is_mapped() && (kind == R_X86_64_PC32 || kind == R_X86_64_PLT32));
      const auto symbol =
          read<Elf64_Sym>(numbered(sections, table.header.sh_link).contents, 0, ELF64_R_SYM(entry.r_info));
      const std::size_t place = patched.place + entry.r_offset;
      const auto distance = static_cast<std::uint32_t>(place_of(symbol, sections) + entry.r_addend - place);
      std::memcpy(memory_.get() + place, &distance, slice(patched.contents, entry.r_offset, sizeof distance).size());
    }
  }

  void list_functions(const section& table, const std::vector<section>& sections) {
    const std::string_view names = numbered(sections, table.header.sh_link).contents;
    for (std::size_t number = 0; number < table.contents.size() / sizeof(Elf64_Sym); ++number) {
      const auto symbol = read<Elf64_Sym>(table.contents, 0, number);
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
      const std::string_view name = slice(names, symbol.st_name, names.size() - symbol.st_name);
      functions_.emplace(name.substr(0, name.find('\0')), place_of(symbol, sections));
    }
  }

  std::shared_ptr<char> memory_;
  std::map<std::string, std::size_t> functions_;
};

}  // namespace pantile::detail::cpu
