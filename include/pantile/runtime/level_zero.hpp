// Runs Xe packages through Level Zero, on the caller's own pointers and command list:
//
//   const level_zero::module linear(load_package("linear.pantile"), context, device);
//   linear.launch({x, w, bias, y}, extents{M{rows}}, list);
#pragma once

#include <pantile/runtime/level_zero/program.hpp>

namespace pantile::level_zero {

/// A package built for one device. Several threads may launch it at once. It keeps temporaries for each command list,
/// and must outlive the commands that it appends.
class module {
 public:
  /// These are a ze_context_handle_t and a ze_device_handle_t.
  module(const package& compiled, void* context,
         void* device) :built_(std::make_shared<detail::level_zero::built_program>(compiled, context, device)) {}

  /// Appends the program to a ze_command_list_handle_t, immediate or not, between two barriers. `tensors` point to
  /// unified shared memory, dense unless compiled with strides, in the order of the kernel function's parameters;
  /// `sizes` gives the dynamic extents. A scalar is a pointer on the host.
  void launch(const std::vector<const void*>& tensors, const extents& sizes, void* list) const {
    built_->launch(tensors, sizes, list);
  }

 private:
  std::shared_ptr<detail::level_zero::built_program> built_;
};

}  // namespace pantile::level_zero
