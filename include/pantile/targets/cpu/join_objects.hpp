// Makes one relocatable ELF object of several that LLVM generated from parts of one program, as `ld -r --unique` would.
//
// Every section stays a section of its own, so no code moves. Only the tables of names and symbols are merged. The
// parts do not refer to each other, since a kernel goes into one part with all that it calls.
#pragma once

#include <pantile/core/extents.hpp>

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string>
#include <vector>

namespace pantile::detail::cpu {

class object_joiner {
 public:
  explicit object_joiner(std::span<const std::string> objects) {
    for (const std::string& object : objects) add_sections(parts_.emplace_back(part{object}));
    // ELF wants all local symbols before the others.
    for (part& each : parts_) add_symbols(each, true);
    const auto first_global = static_cast<Elf64_Word>(symbols_.size());
    for (part& each : parts_) add_symbols(each, false);
    for (const part& each : parts_) renumber_relocations(each);
    sections_[names_section] = {{.sh_name = add_name(".strtab"), .sh_type = SHT_STRTAB, .sh_addralign = 1}};
    sections_[symbols_section] = {{.sh_name = add_name(".symtab"),
                                   .sh_type = SHT_SYMTAB,
                                   .sh_link = names_section,
                                   .sh_info = first_global,
                                   .sh_addralign = alignof(Elf64_Sym),
                                   .sh_entsize = sizeof(Elf64_Sym)},
                                  bytes_from(symbols_)};
    sections_[names_section].contents = names_;
  }

  [[nodiscard]] std::string file() const {
    std::string bytes(sizeof(Elf64_Ehdr), '\0');
    const auto align = [&](std::int64_t to) {
      bytes.resize(round_up(std::ssize(bytes), std::max<std::int64_t>(to, 1)));
    };
    std::vector<Elf64_Shdr> headers(1);
    for (const section& each : std::span(sections_).subspan(1)) {
      align(static_cast<std::int64_t>(each.header.sh_addralign));
      Elf64_Shdr& header = headers.emplace_back(each.header);
      std::tie(header.sh_offset, header.sh_size) = std::pair(bytes.size(), each.contents.size());
      bytes += each.contents;
    }
    align(alignof(Elf64_Shdr));
    Elf64_Ehdr start = header_of(parts_.front().file);
    start.e_shoff = bytes.size();
    start.e_shnum = static_cast<Elf64_Half>(headers.size());
    start.e_shstrndx = names_section;
    std::memcpy(bytes.data(), &start, sizeof start);
    return bytes + bytes_from(headers);
  }

 private:
  static constexpr Elf64_Half names_section = 1;
  static constexpr Elf64_Half symbols_section = 2;

  struct section {
    Elf64_Shdr header{};
    std::string contents{};
  };

  struct part {
    std::string_view file;
    Elf64_Word first_name = 0;  ///< Where its names start among all.
    std::vector<Elf64_Sym> symbols{};
    std::vector<Elf64_Half> new_sections{};  ///< The new number of each, by its old one.
    std::vector<Elf64_Xword> new_symbols{};
  };

  template <class Record>
  static std::vector<Record> records_in(std::string_view bytes) {
    std::vector<Record> records(bytes.size() / sizeof(Record));
    bytes.copy(reinterpret_cast<char*>(records.data()), records.size() * sizeof(Record));
    return records;
  }

  template <class Record>
  static std::string bytes_from(const std::vector<Record>& records) {
    return {reinterpret_cast<const char*>(records.data()), records.size() * sizeof(Record)};
  }

  static Elf64_Ehdr header_of(std::string_view file) {
    return records_in<Elf64_Ehdr>(file.substr(0, sizeof(Elf64_Ehdr))).at(0);
  }

  Elf64_Word add_name(std::string_view name) {
    const auto start = static_cast<Elf64_Word>(names_.size());
    names_.append(name).push_back('\0');
    return start;
  }

  /// LLVM keeps the names of sections and of symbols in one table.
  void add_sections(part& object) {
    const Elf64_Ehdr start = header_of(object.file);
    object.first_name = static_cast<Elf64_Word>(names_.size());
    for (Elf64_Shdr header :
         records_in<Elf64_Shdr>(object.file.substr(start.e_shoff, start.e_shnum * sizeof(Elf64_Shdr)))) {
      const std::string_view contents = object.file.substr(header.sh_offset, header.sh_size);
      if (header.sh_type == SHT_STRTAB) names_ += contents;
      if (header.sh_type == SHT_SYMTAB) object.symbols = records_in<Elf64_Sym>(contents);
      const bool is_kept = header.sh_type != SHT_NULL && header.sh_type != SHT_STRTAB && header.sh_type != SHT_SYMTAB;
      object.new_sections.push_back(is_kept ? static_cast<Elf64_Half>(sections_.size()) : SHN_UNDEF);
      header.sh_name += object.first_name;
      if (is_kept) sections_.push_back({header, std::string(contents)});
    }
    object.new_symbols.resize(object.symbols.size());
  }

  void add_symbols(part& object, bool are_local) {
    for (std::size_t number = 1; number < object.symbols.size(); ++number) {
      Elf64_Sym symbol = object.symbols[number];
      if ((ELF64_ST_BIND(symbol.st_info) == STB_LOCAL) != are_local) continue;
      if (symbol.st_name != 0) symbol.st_name += object.first_name;
      if (symbol.st_shndx < SHN_LORESERVE) symbol.st_shndx = object.new_sections.at(symbol.st_shndx);
      object.new_symbols[number] = symbols_.size();
      symbols_.push_back(symbol);
    }
  }

  void renumber_relocations(const part& object) {
    for (const Elf64_Half number : object.new_sections) {
      auto& [header, contents] = sections_[number];
      if (header.sh_type != SHT_RELA) continue;
      header.sh_link = symbols_section;
      header.sh_info = object.new_sections.at(header.sh_info);
      std::vector<Elf64_Rela> entries = records_in<Elf64_Rela>(contents);
      for (Elf64_Rela& entry : entries)
        entry.r_info = ELF64_R_INFO(object.new_symbols.at(ELF64_R_SYM(entry.r_info)), ELF64_R_TYPE(entry.r_info));
      contents = bytes_from(entries);
    }
  }

  std::vector<part> parts_;
  std::vector<section> sections_ = std::vector<section>(symbols_section + 1);  ///< The first of each table is empty.
  std::vector<Elf64_Sym> symbols_ = std::vector<Elf64_Sym>(1);
  std::string names_ = std::string(1, '\0');
};

inline std::string join_objects(std::span<const std::string> objects) {
  return objects.size() == 1 ? objects.front() : object_joiner(objects).file();
}

}  // namespace pantile::detail::cpu
