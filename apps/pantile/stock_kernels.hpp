// The stock kernels by name, for each element type that they take.
#pragma once

#include <pantile/driver/compile.hpp>

#include <map>

namespace apps {

struct kernel_instance {
  std::function<void()> emit;
  std::vector<pantile::package::argument> arguments;
};

struct stock_kernel {
  std::string name;
  std::string formula;
  std::map<pantile::element, kernel_instance> instances;
  pantile::extents default_sizes;
  /// Adds the extents that follow from the others.
  void (*derive)(pantile::extents&) = nullptr;
  /// If its second input holds positions: along which dimension.
  std::string_view indexed{};

  /// `preferred`, unless the kernel does not take it and has a type of its own.
  [[nodiscard]] pantile::element type_or(pantile::element preferred) const {
    const pantile::element first = instances.begin()->first;
    return pantile::detail::is_float8(first) && !instances.contains(preferred) ? first : preferred;
  }
};

const std::vector<stock_kernel>& stock_kernels();

}  // namespace apps
