// Launches a package on Python's tensors. Its state changes only while the GIL is held, and no launch holds the GIL.
#pragma once

#include "devices.hpp"
#include "host_copies.hpp"
#include "pytorch.hpp"

namespace bindings {

class launcher {
 public:
  /// `recompile` takes strides as the command line does, and returns the package for them. It may be None.
  launcher(const pantile::package& compiled, nb::object recompile)
      : arguments_(compiled.arguments()),
        compiled_sizes_(pantile::detail::extents_of(compiled.detail_contents())),
        usual_(compiled),
        recompile_(std::move(recompile)) {
    for (const bool wants_results : {false, true}) {
      for (std::size_t position = 0; position < arguments_.size(); ++position) {
        const argument& each = arguments_[position];
        if ((each.is_output && !each.is_updated) == wants_results) order_.push_back(position);
      }
      if (!wants_results) input_count_ = order_.size();
    }
  }

  /// `given` holds `input_count` inputs, `inout` tensors and scalars, and then the outputs. If `allocate` is not None
  /// it holds no output, and `allocate(type, shape)` makes each. If `run_model` is not None, that runs the package.
  void call(const nb::list& given, std::size_t input_count, nb::handle allocate, const queue_handles& where,
            nb::handle run_model) {
    check_counts(input_count, allocate.is_none() ? given.size() - input_count : order_.size() - input_count_);
    const auto make = [&](element type, const std::vector<std::int64_t>& shape) {
      return allocate(name_of(type).data(), shape);
    };
    run(given, make, borrow_tensor, where, run_model);
  }

  /// The quick way, for the CPU and CUDA, if every tensor is a plain one of PyTorch's and every scalar a plain number.
  /// Takes and returns what `Kernel.__call__` does. Returns NotImplemented, having done nothing, for any other call.
  nb::object call_on_pytorch(const nb::tuple& inputs, nb::handle out) {
    const pytorch* torch = pytorch::find();
    const bool has_target = usual_.family() == target_family::cpu || usual_.family() == target_family::nv;
    if (torch == nullptr || !has_target || inputs.size() != input_count_) return nb::borrow(Py_NotImplemented);
    nb::list given;
    given.extend(inputs);
    if (!out.is_none()) nb::isinstance<nb::tuple>(out) ? given.extend(out) : given.append(out);
    if (!out.is_none() && given.size() != order_.size()) return nb::borrow(Py_NotImplemented);
    nb::handle first;
    for (std::size_t index = 0; const nb::handle each : given) {
      const bool is_scalar = arguments_[order_[index++]].is_scalar;
      const bool is_number =
          PyFloat_CheckExact(each.ptr()) || PyLong_CheckExact(each.ptr()) || PyBool_Check(each.ptr());
      if (is_scalar ? !is_number : !torch->is_plain(each)) return nb::borrow(Py_NotImplemented);
      if (!first && !is_scalar) first = each;
    }
    if (!first) return nb::borrow(Py_NotImplemented);

    const auto make = [&](element type, const std::vector<std::int64_t>& shape) {
      nb::object made = torch->empty(first, type, shape);
      given.append(made);
      return made;
    };
    const auto describe = [&](nb::handle object, const argument& /*wanted*/) { return torch->describe(object); };
    void* stream = usual_.family() == target_family::nv ? torch->current_stream(torch->describe(first)) : nullptr;
    run(given, make, describe, {stream}, nb::none());
    if (given.size() == input_count_) return nb::none();
    if (given.size() == input_count_ + 1) return given[input_count_];
    return nb::tuple(nb::steal(PyList_GetSlice(given.ptr(), std::ssize(inputs), std::ssize(given))));
  }

 private:
  /// `make` allocates each output that `given` lacks, and `borrow` finds a tensor's memory.
  void run(const nb::list& given, const auto& make, const auto& borrow, const queue_handles& where,
           nb::handle run_model) {
    const bool is_simulated = !run_model.is_none();
    pantile::extents sizes = compiled_sizes_;
    std::vector<tensor> tensors(arguments_.size());
    std::vector<std::uint64_t> scalars(arguments_.size());
    std::vector<const void*> addresses(arguments_.size());
    std::optional<memory_place> place;
    for (std::size_t index = 0; index < order_.size(); ++index) {
      const std::size_t position = order_[index];
      const argument& wanted = arguments_[position];
      pantile::detail::concerning(wanted.name, [&] {
        const nb::object object = index < given.size() ? given[index] : make(wanted.type, result_shape(wanted, sizes));
        if (wanted.is_scalar) {
          addresses[position] = &(scalars[position] = scalar_bits(object, wanted.type));
          return;
        }
        const tensor& found = tensors[position] = borrow(object, wanted);
        check_type(found, wanted, contents().is_imported);
        check_memory(found, place, where, is_simulated);
        learn_shape(found, wanted, sizes);
        addresses[position] = found.data();
        place = {found.device_type(), found.device_id()};
      });
    }
    if (pantile::detail::is_empty_launch(contents(), sizes)) return require_empty_results(tensors);
    const std::string pattern = stride_pattern(tensors);
    if (is_simulated) return host_copies(arguments_, tensors, addresses).simulate(usual_.compiled(), run_model);
    // The AIE compiles no strides, and its runtime copies each tensor into the NPU's buffers anyway.
    if (usual_.family() == target_family::xe ? where.queue == nullptr
                                             : usual_.family() == target_family::aie && !pattern.empty())
      return host_copies(arguments_, tensors, addresses).run(std::bind_front(&loaded_package::run, &usual_));
    variant_for(pattern, tensors, sizes).launch(addresses, sizes, place.value_or(memory_place()), where);
  }

  [[nodiscard]] const pantile::detail::program& contents() const { return usual_.contents(); }

  void check_counts(std::size_t input_count, std::size_t output_count) const {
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

  /// Refuses a tensor that the launch could not reach. `earlier` is where the tensor before it is.
  void check_memory(const tensor& found, std::optional<memory_place> earlier, const queue_handles& where,
                    bool is_simulated) const {
    namespace device = nb::device;
    const int type = found.device_type();
    const bool is_on_host = type == device::cpu::value || type == device::cuda_host::value;
    const bool is_cuda = type == device::cuda::value || type == device::cuda_managed::value;
    const bool is_buffer = type == device::opencl::value;
    const bool is_xe = is_buffer || type == device::oneapi::value;
    const auto memory = [&] {
      return is_on_host  ? "the host's memory"
             : is_cuda   ? "a CUDA device's memory"
             : is_buffer ? "an OpenCL buffer"
             : is_xe     ? "a oneAPI device's memory"
                         : fmt::format("the memory of DLPack's device type {}", type);
    };
    if (is_simulated) {
      if (!is_on_host) refuse("it is in {}, and a model takes only the host's", memory());
      return;
    }
    const target_family family = usual_.family();
    if (!(family == target_family::nv ? is_cuda : is_on_host || (is_xe && family == target_family::xe))) {
      refuse("it is in {}, but {} was compiled for {}{}", memory(), contents().name, contents().target,
             is_on_host ? "; Kernel.simulate runs it there, on a model" : "");
    }
    if (is_xe && where.queue == nullptr) refuse("it is in {}, so pass a queue of that device as stream=", memory());
    if (is_buffer && where.context != nullptr) refuse("it is in an OpenCL buffer, which Level Zero cannot take");
    if (is_buffer && found.byte_offset() != 0)
      refuse("it starts {} bytes into an OpenCL buffer; pass a sub-buffer", found.byte_offset());
    if (earlier && is_buffer != (earlier->type == device::opencl::value))
      refuse("it is in {}, and OpenCL buffers and pointers cannot be mixed in one call", memory());
  }

  void learn_shape(const tensor& found, const argument& wanted, pantile::extents& sizes) const {
    if (contents().is_imported) return pantile::detail::learn_imported_extents(sizes, wanted, found.shape());
    pantile::detail::learn_extents(sizes, wanted.dimensions, found.shape());
  }

  std::vector<std::int64_t> result_shape(const argument& wanted, pantile::extents& sizes) const {
    pantile::detail::derive_extents(contents(), sizes);
    std::vector<std::int64_t> shape;
    shape.reserve(wanted.dimensions.size());
    for (const std::string& dimension : wanted.dimensions) {
      const std::int64_t size = sizes.find(dimension).value_or(pantile::dynamic);
      if (size == pantile::dynamic) refuse("the inputs do not give its size along {}; pass it as out=", dimension);
      shape.push_back(size);
    }
    return shape;
  }

  /// A launch with an extent of zero does nothing, which would leave the result of an empty sum unwritten.
  void require_empty_results(const std::vector<tensor>& tensors) const {
    for (const std::size_t position : std::span(order_).subspan(input_count_)) {
      if (!tensors[position].is_empty())
        refuse("{} has elements but another argument has none, so nothing would be stored in it",
               arguments_[position].name);
    }
  }

  void each_view(const std::vector<tensor>& tensors, const auto& visit) const {
    for (std::size_t position = 0; position < tensors.size(); ++position) {
      const argument& wanted = arguments_[position];
      if (wanted.is_scalar) continue;
      pantile::detail::concerning(wanted.name, [&] { visit(position, view(tensors[position], wanted.shape.size())); });
    }
  }

  /// As `--strides` takes it. It is empty if every tensor is dense.
  [[nodiscard]] std::string stride_pattern(const std::vector<tensor>& tensors) const {
    std::string pattern;
    each_view(tensors, [&](std::size_t position, const view& given) {
      if (given.is_dense()) return;
      for (std::size_t axis = 0; axis < given.shape.size(); ++axis) {
        if (given.shape[axis] > 1 && given.strides[axis] < 0)
          refuse("its stride along axis {} is {}; a stride cannot be negative, so pass a copy", axis,
                 given.strides[axis]);
      }
      pattern += given.stride_pattern(position);
    });
    return pattern;
  }

  /// The package that takes these tensors in place. Their strides are added to `sizes`.
  loaded_package& variant_for(const std::string& pattern, const std::vector<tensor>& tensors, pantile::extents& sizes) {
    const bool needs_variant = !pattern.empty() && !recompile_.is_none();
    if (needs_variant && !variants_.contains(pattern))
      variants_.try_emplace(pattern, nb::cast<pantile::package>(recompile_(pattern.c_str())));
    loaded_package& chosen = needs_variant ? variants_.at(pattern) : usual_;
    each_view(tensors, [&](std::size_t position, const view& given) {
      learn_strides(chosen.contents(), position, given, sizes);
    });
    // What is left are the strides of axes of size 1.
    if (std::ranges::any_of(chosen.contents().extents, &pantile::detail::extent_info::is_stride))
      pantile::detail::choose_strides(chosen.contents(), sizes);
    return chosen;
  }

  std::vector<argument> arguments_;
  pantile::extents compiled_sizes_;
  std::vector<std::size_t> order_;  ///< Positions in `arguments_`, in the order in which Python gives them.
  std::size_t input_count_ = 0;
  loaded_package usual_;
  nb::object recompile_;
  std::map<std::string, loaded_package> variants_;
};

}  // namespace bindings
