// Dense copies of a call's tensors, for what cannot use them in place: a model, which runs in another process, an
// OpenCL device without the caller's queue, and views on an NPU.
#pragma once

#include <pantile/core/process.hpp>
#include <pantile/runtime/package_file.hpp>

#include "tensors.hpp"

namespace bindings {

class host_copies {
 public:
  /// `addresses` are those of the tensors' first elements, and of the scalars.
  host_copies(const std::vector<argument>& arguments, const std::vector<tensor>& tensors,
              const std::vector<const void*>& addresses)
      : arguments_(arguments), tensors_(tensors), addresses_(addresses) {
    for (std::size_t position = 0; position < arguments.size(); ++position) {
      const argument& wanted = arguments[position];
      const view given = view_at(position);
      if (wanted.is_output && !pantile::detail::has_distinct_elements(given.shape, given.strides))
        refuse("the output {} has the strides {}, so its elements would overlap", wanted.name,
               pantile::detail::join(given.strides, ", "));
      arrays_.emplace_back(wanted.type, std::vector(given.shape.begin(), given.shape.end()));
      each_run(position, [](std::byte* copy, std::byte* own, std::size_t bytes) { std::memcpy(copy, own, bytes); });
    }
  }

  /// `device` takes the inputs and the outputs.
  void run(const auto& device) {
    pantile::inputs sources;
    pantile::outputs results;
    for (std::size_t position = 0; position < arrays_.size(); ++position) {
      if (arguments_[position].is_output) {
        results.emplace_back(arrays_[position]);
      } else {
        sources.emplace_back(arrays_[position]);
      }
    }
    device(sources, results);
    copy_back();
  }

  /// `run_model` takes a folder, as apps/pantile/simulate_command.cpp describes it.
  void simulate(const pantile::package& compiled, nb::handle run_model) {
    using namespace pantile::detail;
    const temporary_folder folder;
    const auto file_of = [&](std::size_t position) { return folder.path() / std::to_string(position); };
    save_package(folder.path() / "package", compiled);
    nlohmann::json shapes;
    for (std::size_t position = 0; position < arrays_.size(); ++position) {
      const std::span<const std::byte> bytes = arrays_[position].bytes();
      shapes.push_back(arrays_[position].shape());
      write_file(file_of(position), {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    }
    write_file(folder.path() / "shapes", shapes.dump());
    run_model(folder.path());
    for (std::size_t position = 0; position < arrays_.size(); ++position) {
      if (!arguments_[position].is_output) continue;
      const std::string stored = read_file(file_of(position));
      if (stored.size() != arrays_[position].bytes().size()) fail("the model changed the size of an output");
      std::memcpy(arrays_[position].bytes().data(), stored.data(), stored.size());
    }
    copy_back();
  }

 private:
  [[nodiscard]] view view_at(std::size_t position) const {
    return arguments_[position].is_scalar ? view() : view(tensors_[position], arguments_[position].shape.size());
  }

  /// Visits each stretch of bytes that is contiguous both in the copy and in the caller's tensor.
  void each_run(std::size_t position, const auto& visit) {
    const view given = view_at(position);
    const std::span<std::byte> copy = arrays_[position].bytes();
    auto* own = static_cast<std::byte*>(const_cast<void*>(addresses_[position]));
    if (given.is_dense()) return visit(copy.data(), own, copy.size());
    const std::int64_t size = bytes_of(arguments_[position].type);
    const std::int64_t run = given.strides.back() == 1 ? given.shape.back() : 1;
    for (std::int64_t first = 0; first < arrays_[position].size(); first += run)
      visit(&copy[first * size], own + (pantile::detail::offset_of(first, given.shape, given.strides) * size),
            run * size);
  }

  void copy_back() {
    for (std::size_t position = 0; position < arrays_.size(); ++position) {
      if (!arguments_[position].is_output) continue;
      each_run(position, [](std::byte* copy, std::byte* own, std::size_t bytes) { std::memcpy(own, copy, bytes); });
    }
  }

  const std::vector<argument>& arguments_;
  const std::vector<tensor>& tensors_;
  const std::vector<const void*>& addresses_;
  std::vector<pantile::array> arrays_;
};

}  // namespace bindings
