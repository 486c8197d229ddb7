// Launches a package on Python's tensors. Its state changes only while the GIL is held, and no launch holds the GIL.
#pragma once

#include <pantile/runtime/cuda.hpp>
#include <pantile/runtime/host.hpp>

#include "tensors.hpp"

namespace bindings {

/// A package, loaded on each device that has run it.
class loaded_package {
 public:
  explicit loaded_package(pantile::package compiled) : compiled_(std::move(compiled)) {}

  [[nodiscard]] const pantile::detail::program& contents() const { return compiled_.detail_contents(); }

  void launch(const std::vector<const void*>& addresses, const pantile::extents& sizes, int device, void* stream) {
    if (compiled_.target() == pantile::detail::cpu::target_name) {
      if (!host_) host_.emplace(compiled_);
      const nb::gil_scoped_release unlocked;
      host_->launch(addresses, sizes);
      return;
    }
    if (!gpus_.contains(device)) gpus_.try_emplace(device, load_on_gpu(device));
    const pantile::cuda::module& loaded = gpus_.at(device);
    const nb::gil_scoped_release unlocked;
    loaded.launch(addresses, sizes, stream);
  }

 private:
  /// The driver compiles the PTX now, which may take seconds.
  [[nodiscard]] pantile::cuda::module load_on_gpu(int device) const {
    const nb::gil_scoped_release unlocked;
    return {compiled_, device};
  }

  pantile::package compiled_;
  std::optional<pantile::cpu::module> host_;
  std::map<int, pantile::cuda::module> gpus_;
};

class launcher {
 public:
  /// `recompile` takes strides as the command line does, and returns the package for them. It may be None.
  launcher(const pantile::package& compiled, nb::object recompile)
      : arguments_(compiled.arguments()), usual_(compiled), recompile_(std::move(recompile)) {
    for (const bool wants_results : {false, true}) {
      for (std::size_t position = 0; position < arguments_.size(); ++position) {
        const argument& each = arguments_[position];
        if ((each.is_output && !each.is_updated) == wants_results) order_.push_back(position);
      }
      if (!wants_results) input_count_ = order_.size();
    }
  }

  /// `given` holds `input_count` inputs, `inout` tensors and scalars, and then the outputs. If `allocate` is not None
  /// it holds no output, and `allocate(type, shape)` makes each.
  void call(const nb::list& given, std::size_t input_count, nb::handle allocate, std::uintptr_t stream) {
    check_call(input_count, allocate.is_none() ? given.size() - input_count : order_.size() - input_count_);
    pantile::extents sizes = pantile::detail::extents_of(contents());
    std::vector<tensor> tensors(arguments_.size());
    std::vector<std::uint64_t> scalars(arguments_.size());
    std::vector<const void*> addresses(arguments_.size());
    int device = 0;
    for (std::size_t index = 0; index < order_.size(); ++index) {
      const std::size_t position = order_[index];
      const argument& wanted = arguments_[position];
      pantile::detail::concerning(wanted.name, [&] {
        const nb::object object =
            index < given.size() ? given[index] : allocate(name_of(wanted.type).data(), result_shape(wanted, sizes));
        if (wanted.is_scalar) {
          addresses[position] = &(scalars[position] = scalar_bits(object, wanted.type));
          return;
        }
        tensors[position] = checked_tensor(object, wanted, sizes);
        addresses[position] = tensors[position].data();
        device = tensors[position].device_id();
      });
    }
    if (pantile::detail::is_empty_launch(contents(), sizes)) return require_empty_results(tensors);
    variant_for(tensors, sizes).launch(addresses, sizes, device, reinterpret_cast<void*>(stream));
  }

 private:
  [[nodiscard]] const pantile::detail::program& contents() const { return usual_.contents(); }
  [[nodiscard]] bool is_for_host() const { return contents().target == pantile::detail::cpu::target_name; }

  void check_call(std::size_t input_count, std::size_t output_count) const {
    if (!is_for_host() && !contents().target.starts_with("nv-")) {
      refuse(
          "{} was compiled for {}, and Python launches only on the CPU and through CUDA; save it, and launch it from "
          "C or C++",
          contents().name, contents().target);
    }
    const auto require = [&](std::span<const std::size_t> positions, std::size_t count, std::string_view kind) {
      if (positions.size() == count) return;
      std::vector<std::string> names;
      for (const std::size_t position : positions) names.push_back(arguments_[position].name);
      refuse("{} takes {} {} ({}), not {}", contents().name, names.size(), kind, pantile::detail::join(names, ", "),
             count);
    };
    require(std::span(order_).first(input_count_), input_count, "arguments");
    require(std::span(order_).subspan(input_count_), output_count, "outputs");
  }

  /// Adds what its shape tells to `sizes`.
  tensor checked_tensor(nb::handle object, const argument& wanted, pantile::extents& sizes) const {
    namespace device = nb::device;
    tensor found = borrow_tensor(object, wanted, contents().is_imported);
    const int place = found.device_type();
    const bool is_on_host = place == device::cpu::value || place == device::cuda_host::value;
    const bool is_on_gpu = place == device::cuda::value || place == device::cuda_managed::value;
    if (is_for_host() ? !is_on_host : !is_on_gpu) {
      refuse("it is in {}, but {} was compiled for {}",
             is_on_host  ? "the host's memory"
             : is_on_gpu ? "a CUDA device's memory"
                         : fmt::format("the memory of DLPack's device type {}", place),
             contents().name, contents().target);
    }
    if (contents().is_imported) {
      pantile::detail::learn_imported_extents(sizes, wanted, shape_of(found));
    } else {
      pantile::detail::learn_extents(sizes, wanted.dimensions, shape_of(found));
    }
    return found;
  }

  nb::list result_shape(const argument& wanted, pantile::extents& sizes) const {
    pantile::detail::derive_extents(contents(), sizes);
    nb::list shape;
    for (const std::string& dimension : wanted.dimensions) {
      const std::int64_t size = sizes.find(dimension).value_or(pantile::dynamic);
      if (size == pantile::dynamic) refuse("the inputs do not give its size along {}; pass it as out=", dimension);
      shape.append(size);
    }
    return shape;
  }

  /// A launch with an extent of zero does nothing, which would leave the result of an empty sum unwritten.
  void require_empty_results(const std::vector<tensor>& tensors) const {
    for (const std::size_t position : std::span(order_).subspan(input_count_)) {
      if (tensors[position].size() != 0)
        refuse("{} has elements but another argument has none, so nothing would be stored in it",
               arguments_[position].name);
    }
  }

  /// The package that takes these tensors in place. Their strides are added to `sizes`.
  loaded_package& variant_for(const std::vector<tensor>& tensors, pantile::extents& sizes) {
    const auto each_view = [&](const auto& visit) {
      for (std::size_t position = 0; position < tensors.size(); ++position) {
        const argument& wanted = arguments_[position];
        if (wanted.is_scalar) continue;
        pantile::detail::concerning(wanted.name,
                                    [&] { visit(position, view(tensors[position], wanted.shape.size())); });
      }
    };
    std::string pattern;
    each_view([&](std::size_t position, const view& given) {
      if (given.is_dense()) return;
      for (std::size_t axis = 0; axis < given.shape.size(); ++axis) {
        if (given.shape[axis] > 1 && given.strides[axis] < 0)
          refuse("its stride along axis {} is {}; a stride cannot be negative, so pass a copy", axis,
                 given.strides[axis]);
      }
      pattern += given.stride_pattern(position);
    });
    const bool needs_variant = !pattern.empty() && !recompile_.is_none();
    if (needs_variant && !variants_.contains(pattern))
      variants_.try_emplace(pattern, nb::cast<pantile::package>(recompile_(pattern.c_str())));
    loaded_package& chosen = needs_variant ? variants_.at(pattern) : usual_;
    each_view(
        [&](std::size_t position, const view& given) { learn_strides(chosen.contents(), position, given, sizes); });
    // What is left are the strides of axes of size 1.
    if (std::ranges::any_of(chosen.contents().extents, &pantile::detail::extent_info::is_stride))
      pantile::detail::choose_strides(chosen.contents(), sizes);
    return chosen;
  }

  std::vector<argument> arguments_;
  std::vector<std::size_t> order_;  ///< Positions in `arguments_`, in the order in which Python gives them.
  std::size_t input_count_ = 0;
  loaded_package usual_;
  nb::object recompile_;
  std::map<std::string, loaded_package> variants_;
};

}  // namespace bindings
