// Defines the Hopper model. It is part of sim/implementation.hpp.
#pragma once

#include <pantile/core/isolation.hpp>
#include <pantile/core/mapped_file.hpp>
#include <pantile/sim/gpu/stage.hpp>
#include <pantile/sim/nv_interpreter.hpp>

#include <mlir/Parser/Parser.h>

namespace pantile::detail::nv_model {

/// Lets a kernel compute with what was never written, as hardware does. Only storing the result is a fault.
class silent_watcher final : public watcher {
 public:
  void on_pause() override {}
  byte_state on_unwritten(const memory& /*source*/) override { return undefined; }
  void on_read(const memory& /*source*/, const traffic& /*moved*/) override {}
  void on_write(memory& /*target*/, const traffic& /*moved*/) override {}
  void on_copy(const memory& /*target*/, std::int64_t /*start*/, std::int64_t /*count*/) override {}
};

class interpreted_queue final : public immediate_queue {
 public:
  explicit interpreted_queue(const program& contents) : contents_(contents) {
    context_.loadDialect<mlir::gpu::GPUDialect, mlir::LLVM::LLVMDialect, mlir::NVVM::NVVMDialect>();
    std::string complaint;
    const mlir::ScopedDiagnosticHandler handler(&context_, [&](mlir::Diagnostic& each) { complaint = each.str(); });
    module_ = mlir::parseSourceString<mlir::ModuleOp>(contents.model, &context_);
    if (!module_) refuse("{} holds no code that the interpreter can read: {}", contents.name, complaint);
    functions_ = load_each_symbol(contents, [&](const kernel_info& kernel) {
      for (auto holder : module_->getOps<mlir::gpu::GPUModuleOp>()) {
        if (auto function = holder.lookupSymbol<mlir::FunctionOpInterface>(kernel.name)) return function;
      }
      refuse("the package lacks the code of {}", kernel.name);
    });
  }

  /// Fresh memory reads as NaN in every floating-point type.
  device_address allocate(std::size_t bytes) override {
    const auto poison = [bytes](char* start) { std::memset(start, 0xff, bytes); };
    return reinterpret_cast<device_address>(allocations_.emplace_back(make_aligned_bytes(bytes, poison)).data());
  }

  device_address constant(std::size_t buffer) override {
    return reinterpret_cast<device_address>(contents_.buffers[buffer].contents.data());
  }

  /// The interpreter has memory of its own, which knows its bounds, so each buffer is copied in and out.
  void launch(std::size_t number, const sized_program& sizes, std::span<const device_address> buffers) override {
    const kernel_info& kernel = contents_.kernels[number];
    silent_watcher watch;
    std::vector<tensor> tensors;
    for (const int buffer : kernel.buffers) {
      const buffer_info& info = contents_.buffers[buffer];
      tensor& copy = tensors.emplace_back(info.name, number_type(info.type), sizes.buffers[buffer].shape);
      copy.pitch = pitch_of(info, copy.row_length());
      copy.strides = sizes.buffers[buffer].strides;
      copy.contents = memory(info.name, sizes.buffers[buffer].padded_bytes(), &watch);
      copy.contents.clear(0, std::ssize(copy.contents.bytes));
      download(copy.contents.bytes,
               info.is_by_value ? reinterpret_cast<device_address>(&buffers[buffer]) : buffers[buffer]);
    }
    handler_table handlers = standard_handlers();
    handlers.watch = &watch;
    concerning(fmt::format("the interpreter stopped {}", kernel.name), [&] {
      gpu_model::run_stage({*module_, tensors, std::move(handlers)}, {contents_, number, sizes}, functions_[number]);
      for (const auto& [buffer, copy] : llvm::zip(kernel.buffers, tensors)) {
        const buffer_role role = contents_.buffers[buffer].role;
        if (role == buffer_role::output && std::ranges::max(copy.contents.states) >= undefined)
          fail("it stores to {} what comes from memory that was never written", copy.name);
        if (role == buffer_role::output || role == buffer_role::temporary) upload(buffers[buffer], copy.contents.bytes);
      }
    });
  }

 private:
  const program& contents_;
  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> module_;
  std::vector<mlir::FunctionOpInterface> functions_;
  std::vector<shared_bytes> allocations_;
};

void interpret(const package& compiled, const inputs& sources, const outputs& results) {
  const program& contents = compiled.detail_contents();
  if (contents.model.empty())
    refuse("{} holds no code for the interpreter; run it on an H100 or H200, or compile it again", contents.name);
  const std::scoped_lock turn(llvm_in_use);
  interpreted_queue queue(contents);
  run_on(queue, compiled, sources, results);
}

}  // namespace pantile::detail::nv_model
