// From the command line's words to a compilation, of a stock kernel or of a file.
#pragma once

#include <pantile/import.hpp>

#include "linalg_reference.hpp"
#include "stock_kernels.hpp"
#include "targets.hpp"

namespace apps {

/// Finds an entry by name, or refuses with the names that there are.
template <class Table, class NameOf>
const auto& named(const Table& table, std::string_view name, std::string_view kind, const NameOf& name_of_entry) {
  std::vector<std::string_view> names;
  for (const auto& entry : table) {
    if (name_of_entry(entry) == name) return entry;
    names.push_back(name_of_entry(entry));
  }
  pantile::detail::refuse("'{}' is not {}; choose from {}", name, kind, pantile::detail::join(names, ", "));
}

const known_target& target_named(std::string_view name);
const stock_kernel& kernel_named(std::string_view name);
const kernel_instance& instance_for(const stock_kernel& kernel, std::string_view type);
pantile::extents given_sizes(const stock_kernel& kernel, const std::string& shape);
/// Fills in the defaults, also for dynamic extents if `resolves`.
pantile::extents completed(const stock_kernel& kernel, const pantile::extents& given, bool resolves);

bool names_file(const std::string& kernel);
pantile::linalg_file file_named(const command_options& options);

struct compilation {
  pantile::detail::request job;
  /// Runs that request, or a changed one, in a child process.
  std::function<pantile::detail::program(const pantile::detail::request&)> compile;

  [[nodiscard]] pantile::detail::program run() const { return compile(job); }
};

/// `options` must outlive these.
compilation of_stock_kernel(const command_options& options, const kernel_instance& instance,
                            const pantile::extents& sizes);
compilation of_file(const command_options& options, const pantile::detail::shape_list& shapes);

/// A kernel with the inputs that --in names, or with none.
struct loaded_kernel {
  compilation how;
  std::string title;  ///< As "linear f16 M=512,N=512,K=512".
  /// Reads or draws the inputs, makes poisoned outputs, and adds the dynamic extents to `sizes`.
  std::function<run_arrays(const pantile::package&, pantile::extents& sizes)> make_arrays;
  /// Compares the outputs with a reference that shares nothing with the compiler.
  std::function<reference_verdict(const pantile::package&, const pantile::extents& sizes, const run_arrays&)>
      compare_outputs;
};

/// Of a stock kernel's extents, those that nothing gives are at most `largest_default`.
loaded_kernel load_kernel(const command_options& options,
                          std::int64_t largest_default = pantile::detail::largest_extent);

/// Of the file or the stock kernel that the command line names.
compilation compilation_named(const command_options& options);

}  // namespace apps
