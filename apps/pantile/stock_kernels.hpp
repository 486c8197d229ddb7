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
};

const std::vector<stock_kernel>& stock_kernels();

}  // namespace apps
