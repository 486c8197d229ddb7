// Keeps the tables of a program's extents and buffers, and emits the functions that hold and call its kernels.
#pragma once

#include <pantile/lang/detail/access_emitter.hpp>
#include <pantile/lang/tile_ir.hpp>
#include <pantile/runtime/array.hpp>

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace pantile::detail {

class program_emitter {
 public:
  program_emitter(access_emitter& emitter, const program_source& source) : emit_(emitter), source_(source) {
    if (!is_identifier(source.name)) refuse("'{}' cannot name a program: use letters, digits and _", source.name);
    result_.module = mlir::ModuleOp::create(emit_.location);
    contents().name = source.name;
    for (const named_size& extent : source.sizes) {
      if (extent.size != dynamic && (extent.size < 1 || extent.size > largest_extent)) {
        refuse("{} is {}; it must be from 1 to {}, or dynamic", extent.name(), extent.size, largest_extent);
      }
      extent_info info{.name = std::string(extent.name()), .size = extent.size};
      if (const auto found = source.derived.find(info.name); found != source.derived.end()) {
        const auto& [base, scale, offset, divisor] = found->second;
        info = {info.name, dynamic, largest_extent, extent_number(base, {}), scale, offset, divisor};
      }
      contents().extents.push_back(info);
    }
  }

  program& contents() { return result_.contents; }
  kernel_summary& summary() { return result_.summaries.back(); }
  [[nodiscard]] bool in_kernel() const { return static_cast<bool>(kernel_); }

  [[nodiscard]] int extent_number(std::string_view name, place where) const {
    const auto& table = result_.contents.extents;
    const auto found = std::ranges::find(table, name, &extent_info::name);
    if (found == table.end()) refuse_at(where, "{} has no size; add {}{{...}} to the extents", name, name);
    return static_cast<int>(found - table.begin());
  }

  /// As seen from the open kernel.
  extent_value extent(int number) {
    const extent_info& info = contents().extents[number];
    // A mere second name for a size shares its value, by which the emitter knows that the two are equal.
    const bool is_copy = info.base >= 0 && info.scale == 1 && info.offset == 0 && info.divisor == 1;
    const unsigned argument = dynamic_before(is_copy ? info.base : number);
    return {info.name, info.size, info.size == dynamic ? kernel_.getArgument(argument) : mlir::Value()};
  }

  extent_value extent(std::string_view name, place where) { return extent(extent_number(name, where)); }

  std::size_t add_buffer(buffer_role role, element type, name_list dimensions, shared_bytes values, place where) {
    const std::size_t number = contents().buffers.size();
    buffer_info buffer{
        .role = role, .type = type, .base_alignment = bytes_of(type), .needs_clearing = role == buffer_role::temporary};
    const char* kind = buffer.is_argument() ? "argument" : role == buffer_role::constant ? "constant" : "temporary";
    const bool is_named = buffer.is_argument() && number < source_.argument_names.size();
    buffer.name = is_named ? source_.argument_names[number] : fmt::format("{}{}", kind, number);
    if (!is_identifier(buffer.name)) refuse("'{}' cannot name an argument: use letters, digits and _", buffer.name);
    std::vector<std::int64_t> least_shape;
    for (const std::string_view dimension : dimensions) {
      buffer.dimensions.push_back(extent_number(dimension, where));
      const std::int64_t size = contents().extents[buffer.dimensions.back()].size;
      if (size == dynamic && role == buffer_role::constant)
        refuse_at(where, "a constant cannot have the dynamic {}", dimension);
      least_shape.push_back(std::max<std::int64_t>(size, 1));
    }
    const std::int64_t bytes = concerning(buffer.name, [&] { return checked_bytes(type, least_shape); });
    if (role == buffer_role::constant && std::ssize(values) != bytes) {
      refuse_at(where, "a constant of {} needs {} values, not {}", format_shape(least_shape), bytes / bytes_of(type),
                values.size() / bytes_of(type));
    }
    buffer.contents = std::move(values);
    contents().buffers.push_back(std::move(buffer));
    return number;
  }

  void open_kernel(place where) {
    const std::string name = fmt::format("{}_{}", source_.name, contents().kernels.size());
    contents().kernels.push_back({.name = name});
    result_.summaries.push_back({.where = where});
    kernel_ = open_function(name);
    kernel_.setPrivate();
  }

  void close_kernel() {
    emit_.ops.setInsertionPointToEnd(&kernel_.front());
    emit_.make<mlir::func::ReturnOp>();
    kernel_ = nullptr;
  }

  /// A kernel takes just the buffers that it touches.
  mlir::Value memory_of(std::size_t buffer) {
    std::vector<int>& used = contents().kernels.back().buffers;
    const auto position = std::ranges::find(used, buffer) - used.begin();
    if (position == std::ssize(used)) {
      used.push_back(static_cast<int>(buffer));
      add_argument(kernel_, memref_type(contents().buffers[buffer]));
    }
    return kernel_.getArgument(dynamic_count() + position);
  }

  tile_module finish() {
    const mlir::func::FuncOp entry = open_function(source_.name);
    llvm::SmallVector<mlir::Value> memories;
    for (const buffer_info& buffer : contents().buffers) memories.push_back(provide(buffer, entry));
    for (const kernel_info& kernel : contents().kernels) {
      llvm::SmallVector<mlir::Value> operands(emit_.ops.getBlock()->getArguments().take_front(dynamic_count()));
      for (const int buffer : kernel.buffers) operands.push_back(memories[buffer]);
      emit_.make<mlir::func::CallOp>(kernel.name, mlir::TypeRange(), operands);
    }
    for (const auto& [buffer, memory] : llvm::zip(contents().buffers, memories)) {
      if (buffer.role == buffer_role::temporary) emit_.make<mlir::memref::DeallocOp>(memory);
    }
    emit_.make<mlir::func::ReturnOp>();
    return std::move(result_);
  }

 private:
  [[nodiscard]] unsigned dynamic_before(std::ptrdiff_t number) const {
    const auto first = result_.contents.extents.begin();
    return std::ranges::count(first, first + number, dynamic, &extent_info::size);
  }
  [[nodiscard]] unsigned dynamic_count() const { return dynamic_before(std::ssize(result_.contents.extents)); }

  mlir::func::FuncOp open_function(const std::string& name) {
    emit_.ops.setInsertionPointToEnd(result_.module->getBody());
    const llvm::SmallVector<mlir::Type> sizes(dynamic_count(), emit_.ops.getIndexType());
    auto function = emit_.make<mlir::func::FuncOp>(name, emit_.ops.getFunctionType(sizes, {}));
    emit_.ops.setInsertionPointToStart(function.addEntryBlock());
    return function;
  }

  mlir::Value add_argument(mlir::func::FuncOp function, mlir::Type type) {
    const mlir::Value argument = function.front().addArgument(type, function.getLoc());
    function.setType(emit_.ops.getFunctionType(function.front().getArgumentTypes(), {}));
    return argument;
  }

  mlir::MemRefType memref_type(const buffer_info& buffer) {
    llvm::SmallVector<std::int64_t> shape;
    for (const int dimension : buffer.dimensions) {
      const std::int64_t size = contents().extents[dimension].size;
      shape.push_back(size == dynamic ? mlir::ShapedType::kDynamic : size);
    }
    if (shape.empty()) shape.push_back(1);
    return mlir::MemRefType::get(shape, emit_.scalar_type(buffer.type));
  }

  mlir::Value provide(const buffer_info& buffer, mlir::func::FuncOp entry) {
    const mlir::MemRefType type = memref_type(buffer);
    if (buffer.is_argument()) return add_argument(entry, type);
    if (buffer.role == buffer_role::temporary) {
      llvm::SmallVector<mlir::Value> sizes;
      for (const int dimension : buffer.dimensions) {
        if (contents().extents[dimension].size == dynamic)
          sizes.push_back(entry.getArgument(dynamic_before(dimension)));
      }
      return emit_.make<mlir::memref::AllocOp>(type, sizes).getResult();
    }
    const std::string symbol = fmt::format("{}_{}", source_.name, buffer.name);
    const auto values =
        mlir::DenseElementsAttr::getFromRawBuffer(mlir::RankedTensorType::get(type.getShape(), type.getElementType()),
                                                  {buffer.contents.data(), buffer.contents.size()});
    mlir::OpBuilder top = mlir::OpBuilder::atBlockBegin(result_.module->getBody());
    mlir::memref::GlobalOp::create(top, emit_.location, symbol, top.getStringAttr("private"), type, values, true,
                                   nullptr);
    return emit_.make<mlir::memref::GetGlobalOp>(type, symbol).getResult();
  }

  access_emitter& emit_;
  const program_source& source_;
  tile_module result_;
  mlir::func::FuncOp kernel_;
};

}  // namespace pantile::detail
