// Emits what surrounds the kernels' bodies: the program with its dimensions and buffers, and each kernel's parameters
// and launch.
#pragma once

#include <pantile/dialect/program.hpp>
#include <pantile/lang/source.hpp>
#include <pantile/runtime/array.hpp>

#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/OwningOpRef.h>
#include <pantile/lang/detail/dimension_table.hpp>

namespace pantile::detail {

class program_emitter {
 public:
  program_emitter(mlir::MLIRContext& context, const program_source& source)
      : source_(source), module_(mlir::ModuleOp::create(mlir::UnknownLoc::get(&context))) {
    if (!is_identifier(source.name)) refuse("'{}' cannot name a program: use letters, digits and _", source.name);
    op_builder ops = op_builder::atBlockEnd(module_->getLoc(), module_->getBody());
    program_ = program_op::create(ops, source.name);
    if (source.is_imported) program_->setAttr("imported", ops.getUnitAttr());
    ops.setInsertionPointToEnd(program_.getBody());
    for (const named_size& extent : source.sizes) {
      if (extent.size != dynamic && (extent.size < 1 || extent.size > largest_extent))
        refuse("{} is {}; it must be from 1 to {}, or dynamic", extent.name(), extent.size, largest_extent);
      const dimension_op op = dimension_op::create(ops, {}, {}, {{"name", ops.getStringAttr(extent.name())}});
      if (extent.size != dynamic) write_record(op, "size", extent.size);
      if (const auto found = source.derived.find(extent.name()); found != source.derived.end()) {
        const auto& [base, scale, offset, divisor] = found->second;
        write_record(op, "derived", derivation{base, scale, offset, divisor});
      }
    }
  }

  /// Null between kernels.
  [[nodiscard]] kernel_op kernel() const { return kernel_; }
  [[nodiscard]] buffer_op buffer(std::size_t number) const { return buffers_[number]; }
  [[nodiscard]] llvm::ArrayRef<buffer_op> buffers() const { return buffers_; }

  [[nodiscard]] dimension_table dimensions() const { return dimension_table(program_); }
  /// Whether a buffer's type or a kernel's code may count on the dimensions as they are.
  [[nodiscard]] bool has_begun() const { return has_begun_; }

  /// Returns its number. The arguments wait until something else is added, since the kernel function may first derive
  /// their sizes.
  std::size_t add_buffer(mlir::Location location, buffer_role role, element type, name_list dimensions,
                         const shared_bytes& values) {
    if (role == buffer_role::temporary || role == buffer_role::constant) begin();
    if (has_begun_) return emit_buffer(location, role, type, dimensions, values);
    waiting_.push_back({location, role, type, {dimensions.begin(), dimensions.end()}});
    return waiting_.size() - 1;
  }

  void open_kernel(mlir::Location location, const names& parallel) {
    begin();
    op_builder ops = op_builder::atBlockEnd(location, program_.getBody());
    kernel_ = kernel_op::create(ops, fmt::format("{}_{}", source_.name, kernel_count_++), parallel);
    used_.clear();
  }

  /// A kernel takes just the buffers that it touches.
  mlir::Value parameter_for(std::size_t number) {
    const mlir::Value wanted = buffers_[number];
    const std::size_t position = llvm::find(used_, wanted) - used_.begin();
    if (position == used_.size()) {
      used_.push_back(wanted);
      kernel_.getBody()->addArgument(wanted.getType(), kernel_.getLoc());
    }
    return kernel_.parameters()[position];
  }

  void close_kernel() {
    op_builder ops = op_builder::atBlockEnd(kernel_.getLoc(), program_.getBody());
    launch_op::create(ops, {}, used_, {{"kernel", mlir::FlatSymbolRefAttr::get(ops.getContext(), kernel_.name())}});
    kernel_ = nullptr;
  }

  mlir::OwningOpRef<mlir::ModuleOp> finish() {
    begin();
    if (kernel_count_ == 0) refuse("{} has no kernel: put its work inside parallel<...>", source_.name);
    return std::move(module_);
  }

 private:
  struct argument {
    mlir::Location location;
    buffer_role role;
    element type;
    std::vector<std::string> dimensions;
  };

  void begin() {
    has_begun_ = true;
    for (const auto& [location, role, type, dimensions] : std::exchange(waiting_, {}))
      emit_buffer(location, role, type, std::vector<std::string_view>(dimensions.begin(), dimensions.end()), {});
  }

  std::size_t emit_buffer(mlir::Location location, buffer_role role, element type, name_list dimensions,
                          const shared_bytes& values) {
    const place where = place_in(location);
    const char* flag = role == buffer_role::updated ? "updated" : role == buffer_role::scalar ? "scalar" : nullptr;
    if (flag != nullptr) role = role == buffer_role::updated ? buffer_role::output : buffer_role::input;
    const std::size_t number = buffers_.size();
    const bool is_argument = role == buffer_role::input || role == buffer_role::output;
    const llvm::StringRef keyword = role_keywords.at(static_cast<std::size_t>(role));
    const std::string name = is_argument && number < source_.argument_names.size()
                                 ? source_.argument_names[number]
                                 : fmt::format("{}{}", is_argument ? "argument" : keyword.str(), number);
    if (!is_identifier(name)) refuse("'{}' cannot name an argument: use letters, digits and _", name);
    std::vector<std::int64_t> least_shape;
    llvm::SmallVector<std::int64_t> shape;
    names axes;
    for (const std::string_view each : dimensions) {
      const std::int64_t size = dimension_table(program_).named(each, where).size();
      if (size == dynamic && role == buffer_role::constant)
        refuse_at(where, "a constant cannot have the dynamic {}", each);
      least_shape.push_back(std::max<std::int64_t>(size, 1));
      shape.push_back(size == dynamic ? mlir::ShapedType::kDynamic : size);
      axes.emplace_back(each);
    }
    const std::int64_t bytes = concerning(name, [&] { return checked_bytes(type, least_shape); });
    if (role == buffer_role::constant && std::ssize(values) != bytes) {
      refuse_at(where, "a constant of {} needs {} values, not {}", format_shape(least_shape), bytes / bytes_of(type),
                values.size() / bytes_of(type));
    }
    if (axes.empty()) shape = {1}, axes = {unit_axis};

    op_builder ops = op_builder::atBlockEnd(location, program_.getBody());
    if (!buffers_.empty()) ops.setInsertionPointAfter(buffers_.back());
    if (buffers_.empty() && kernel_count_ > 0) ops.setInsertionPoint(program_.kernels().front());
    const auto tensor = mlir::MemRefType::get(shape, scalar_type_for(ops.getContext(), in_memory(type)),
                                              mlir::AffineMap(), axes_attribute::of(ops.getContext(), axes));
    buffers_.push_back(buffer_op::create(ops, tensor, {},
                                         {{"role", ops.getStringAttr(keyword)},
                                          {"name", ops.getStringAttr(name)},
                                          {"element", ops.getStringAttr(name_of(type))}}));
    if (flag != nullptr) buffers_.back()->setAttr(flag, ops.getUnitAttr());
    if (role == buffer_role::constant) buffers_.back()->setAttr("values", constant_values(tensor, name, values));
    // The importer stores all of a tensor before it reads any.
    if (role == buffer_role::temporary && !source_.is_imported)
      write_record(buffers_.back(), "placement", placement{.needs_clearing = true});
    if (source_.assertions.contains(number)) write_record(buffers_.back(), "assertions", source_.assertions.at(number));
    return number;
  }

  const program_source& source_;
  mlir::OwningOpRef<mlir::ModuleOp> module_;
  program_op program_;
  std::vector<buffer_op> buffers_;
  std::vector<argument> waiting_;
  bool has_begun_ = false;
  kernel_op kernel_;
  int kernel_count_ = 0;
  llvm::SmallVector<mlir::Value> used_;  ///< The buffers of the open kernel.
};

}  // namespace pantile::detail
