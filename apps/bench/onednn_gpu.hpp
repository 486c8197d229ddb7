// oneDNN 3's matmul on an OpenCL queue, opened at run time. Names and values are from dnnl.h, dnnl_types.h and
// dnnl_ocl.h.
#pragma once

#include <pantile/runtime/opencl.hpp>

#include "onednn_objects.hpp"

namespace apps {

/// The primitive is made once, with the bias and the ReLU fused. It gets the same row-major buffers as pantile does.
class onednn_gpu_matmul : onednn_objects {
 public:
  /// `buffers` are a cl_mem for each argument of a stock matmul or linear layer.
  onednn_gpu_matmul(const pantile::package& compiled, const pantile::extents& sizes, void* queue,
                    const std::vector<const void*>& buffers) {
    namespace cl = pantile::detail::opencl;
    const std::string& name = compiled.name();
    const bool is_layer = name == "linear" || name == "linear_relu";
    if (!is_layer && name != "matmul" && name != "matmul_transposed")
      pantile::detail::refuse("only matmul, matmul_transposed, linear and linear_relu have one on Xe");
    void* engine =
        own(api_.destroy_engine, api_.create_engine, cl::value_of<void*>(cl::api().of_queue, queue, cl::queue_device),
            cl::value_of<void*>(cl::api().of_queue, queue, cl::queue_context));
    stream_ = own(api_.destroy_stream, api_.create_stream, engine, queue);
    const auto tensor = [&](int role, std::size_t argument, std::array<std::int64_t, 2> shape, bool is_transposed) {
      constexpr int buffer_object = 1;
      const std::array<std::int64_t, 2> strides{is_transposed ? 1 : shape[1], is_transposed ? shape[0] : 1};
      void* described = own(api_.destroy_description, api_.describe, 2, shape.data(),
                            type_for(compiled.arguments()[argument].type), strides.data());
      arguments_.push_back(
          {role, own(api_.destroy_memory, api_.create_memory, described, engine, buffer_object, buffers[argument])});
      return described;
    };
    const auto size = [&](std::string_view dimension) { return sizes.find(dimension).value_or(1); };
    void* source = tensor(source_role, 0, {size("M"), size("K")}, false);
    void* weights = tensor(weights_role, 1, {size("K"), size("N")}, name != "matmul");
    void* bias = is_layer ? tensor(bias_role, 2, {1, size("N")}, false) : nullptr;
    void* result = tensor(result_role, buffers.size() - 1, {size("M"), size("N")}, false);
    constexpr int relu = 0x20;
    void* post_ops = own(api_.destroy_post_ops, api_.create_post_ops);
    if (name == "linear_relu") check(api_.append_eltwise(post_ops, relu, 0, 0));
    void* attributes = own(api_.destroy_attributes, api_.create_attributes);
    check(api_.set_post_ops(attributes, post_ops));
    plan_ = own(api_.destroy_plan, api_.create_plan, engine, source, weights, bias, result, attributes);
    primitive_ = own(api_.destroy_primitive, api_.create_primitive, plan_);
  }

  [[nodiscard]] std::string description() const {
    constexpr int implementation_name = 8;
    const char* name = "";
    check(api_.query(plan_, implementation_name, 0, static_cast<void*>(&name)));
    const int* version = api_.version();
    return fmt::format("{}.{}.{} {}", version[0], version[1], version[2], name);
  }

  /// Queues it and returns.
  void launch() const {
    check(api_.execute(primitive_, stream_, static_cast<int>(arguments_.size()), arguments_.data()));
  }

 private:
  static constexpr int source_role = 1;
  static constexpr int result_role = 17;
  static constexpr int weights_role = 33;
  static constexpr int bias_role = 41;
  template <class... Arguments>
  using constructor = int (*)(void**, Arguments...);

  struct library {
    pantile::detail::shared_library found{"oneDNN 3, built for OpenCL", {"libdnnl.so.3"}};
    const int* (*version)() = found["dnnl_version"];
    constructor<void*, void*> create_engine = found["dnnl_ocl_interop_engine_create"];
    constructor<void*, void*> create_stream = found["dnnl_ocl_interop_stream_create"];
    constructor<void*, void*, int, const void*> create_memory = found["dnnl_ocl_interop_memory_create"];
    constructor<int, const std::int64_t*, int, const std::int64_t*> describe =
        found["dnnl_memory_desc_create_with_strides"];
    constructor<> create_post_ops = found["dnnl_post_ops_create"];
    constructor<> create_attributes = found["dnnl_primitive_attr_create"];
    constructor<void*, void*, void*, void*, void*, void*> create_plan = found["dnnl_matmul_primitive_desc_create"];
    constructor<void*> create_primitive = found["dnnl_primitive_create"];
    int (*append_eltwise)(void*, int, float, float) = found["dnnl_post_ops_append_eltwise"];
    int (*set_post_ops)(void*, void*) = found["dnnl_primitive_attr_set_post_ops"];
    int (*query)(void*, int, int, void*) = found["dnnl_primitive_desc_query"];
    int (*execute)(void*, void*, int, const argument*) = found["dnnl_primitive_execute"];
    destructor destroy_engine = found["dnnl_engine_destroy"];
    destructor destroy_stream = found["dnnl_stream_destroy"];
    destructor destroy_memory = found["dnnl_memory_destroy"];
    destructor destroy_description = found["dnnl_memory_desc_destroy"];
    destructor destroy_post_ops = found["dnnl_post_ops_destroy"];
    destructor destroy_attributes = found["dnnl_primitive_attr_destroy"];
    destructor destroy_plan = found["dnnl_primitive_desc_destroy"];
    destructor destroy_primitive = found["dnnl_primitive_destroy"];
  };

  static int type_for(pantile::element type) {
    using enum pantile::element;
    // dnnl_data_type_t numbers them from 1.
    constexpr std::array known{f16, bf16, f32, i32, i8, u8};
    const auto* found = std::ranges::find(known, type);
    if (found == known.end()) pantile::detail::refuse("oneDNN has no matmul of {}", name_of(type));
    return static_cast<int>(found - known.begin()) + 1;
  }

  library api_;
  std::vector<argument> arguments_;
  void* stream_ = nullptr;
  void* plan_ = nullptr;
  void* primitive_ = nullptr;
};

}  // namespace apps
