// Gives a module the weights that its file only names, from safetensors files. Each becomes a resource that points into
// the file's mapping. These all name the tensor "fc.weight":
//
//   util.global @w = #stream.parameter.named<"model"::"fc.weight"> : tensor<10x512xf32>
//   ml_program.global private @fc.weight(#ml_program.extern<tensor<10x512xf32>>) : tensor<10x512xf32>
//   %w = arith.constant dense_resource<fc.weight> : tensor<10x512xf32>          with no such resource in the file
//   func.func @main(%fc.weight: tensor<10x512xf32>, ...)
#pragma once

#include <pantile/core/safetensors.hpp>
#include <pantile/import/weights.hpp>

#include <llvm/Support/SourceMgr.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/MemRef/IR/MemRef.h>

namespace pantile::detail::importer {

class external_weights {
 public:
  /// `text` is what the module was parsed from.
  external_weights(const safetensors_files& files, std::string path, llvm::SourceMgr& text)
      : files_(files), path_(std::move(path)), text_(text) {}

  /// Fills the resources that the file does not hold, and the memref globals that have no value.
  void fill(mlir::ModuleOp module) {
    if (files_.files.empty()) return;
    llvm::SmallVector<mlir::Operation*> all;
    module->walk([&](mlir::Operation* op) { all.push_back(op); });
    for (mlir::Operation* op : all) {
      for (const mlir::NamedAttribute each : op->getAttrDictionary()) fill_resource(each.getValue(), op->getLoc());
      auto global = mlir::dyn_cast<mlir::memref::GlobalOp>(op);
      if (!global || !global.isExternal() || !global.getSymNameAttr() || !global.getTypeAttr()) continue;
      if (const auto type = mlir::dyn_cast<mlir::MemRefType>(global.getTypeAttr().getValue()))
        global.setInitialValueAttr(
            values_of(global.getSymName(), mlir::memref::getTensorTypeFromMemRefType(type), op->getLoc()));
    }
  }

  /// For a load of a global whose `initial` value is missing, or names a parameter. Null if it is something else.
  mlir::TypedAttr value_of_global(llvm::StringRef symbol, mlir::Attribute initial, mlir::Type type,
                                  mlir::Location where) {
    const std::optional<std::string> name = initial ? name_in(initial, symbol) : symbol.str();
    if (!name || !mlir::isa<mlir::RankedTensorType>(type)) return nullptr;
    return mlir::cast<mlir::TypedAttr>(values_of(*name, type, where));
  }

  /// Turns each argument that has a tensor's name into a constant. Call it last, on a verified function.
  void bind_arguments(mlir::func::FuncOp entry) {
    if (files_.files.empty()) return;
    llvm::BitVector bound(entry.getNumArguments());
    auto ops = mlir::OpBuilder::atBlockBegin(&entry.front());
    entry.getContext()->loadDialect<mlir::arith::ArithDialect>();
    for (mlir::BlockArgument argument : entry.getArguments()) {
      const std::vector<std::string> names = names_of(entry, argument);
      const auto name =
          std::ranges::find_if(names, [&](const std::string& each) { return files_.tensors.contains(each); });
      if (name == names.end()) continue;
      const auto values = mlir::cast<mlir::TypedAttr>(values_of(*name, argument.getType(), argument.getLoc()));
      argument.replaceAllUsesWith(mlir::arith::ConstantOp::create(ops, argument.getLoc(), values));
      bound.set(argument.getArgNumber());
    }
    if (bound.any() && (!mlir::SymbolTable::symbolKnownUseEmpty(entry, entry->getParentOp()) ||
                        mlir::failed(entry.eraseArguments(bound))))
      refuse("{}: another function calls @{}, so its arguments cannot become weights", place_of(entry.getLoc()),
             entry.getName().str());
    // Otherwise the user would take the file's own weights for theirs.
    if (!is_used_)
      refuse(
          "{}: it names none of the tensors of the weights, such as '{}'; only a global or a resource with no value, "
          "or an argument, can take one",
          path_, files_.tensors.empty() ? "" : files_.tensors.begin()->first);
  }

 private:
  [[nodiscard]] std::string place_of(mlir::Location where) const {
    const auto source = where->findInstanceOf<mlir::FileLineColLoc>();
    return source && source.getLine() > 0 ? fmt::format("{}:{}", source.getFilename().str(), source.getLine()) : path_;
  }

  /// IREE's dialects are not loaded, so their attributes are text. A scope before the key only tells files apart.
  static std::optional<std::string> name_in(mlir::Attribute initial, llvm::StringRef symbol) {
    if (initial.getDialect().getNamespace() == "ml_program") return symbol.str();
    const auto opaque = mlir::dyn_cast<mlir::OpaqueAttr>(initial);
    llvm::StringRef text = opaque ? opaque.getAttrData() : "";
    if (!text.consume_front("parameter.named<")) return std::nullopt;
    const auto take_string = [&] {
      const auto [inside, after] = text.split('"').second.split('"');
      text = after.ltrim();
      return inside.str();
    };
    const std::string first = take_string();
    return text.starts_with("::") ? take_string() : first;
  }

  /// Any string among its attributes, its name in the text, and its position as "arg3".
  [[nodiscard]] std::vector<std::string> names_of(mlir::func::FuncOp entry, mlir::BlockArgument argument) const {
    std::vector<std::string> names;
    for (const mlir::NamedAttribute each : mlir::function_interface_impl::getArgAttrs(entry, argument.getArgNumber())) {
      if (const auto name = mlir::dyn_cast<mlir::StringAttr>(each.getValue())) names.push_back(name.str());
    }
    const auto source = mlir::dyn_cast<mlir::FileLineColLoc>(argument.getLoc());
    const llvm::StringRef whole = text_.getMemoryBuffer(text_.getMainFileID())->getBuffer();
    if (source && source.getLine() > 0 && !whole.starts_with("ML\xefR")) {
      const char* start =
          text_.FindLocForLineAndColumn(text_.getMainFileID(), source.getLine(), source.getColumn()).getPointer();
      llvm::StringRef rest = start == nullptr ? "" : whole.drop_front(start - whole.begin());
      if (rest.consume_front("%")) names.push_back(rest.take_front(rest.find_first_of(": \t\r\n")).str());
    }
    names.push_back(fmt::format("arg{}", argument.getArgNumber()));
    return names;
  }

  void fill_resource(mlir::Attribute value, mlir::Location where) {
    const auto resource = mlir::dyn_cast<mlir::DenseResourceElementsAttr>(value);
    if (!resource || resource.getRawHandle().getBlob() != nullptr) return;
    auto handle = resource.getRawHandle();
    handle.getResource()->setBlob(blob_for(handle.getKey(), resource.getType(), where));
  }

  mlir::Attribute values_of(llvm::StringRef name, mlir::Type type, mlir::Location where) {
    mlir::Attribute& known = made_[{name.str(), type.getAsOpaquePointer()}];
    if (!known) {
      mlir::AsmResourceBlob blob = blob_for(name, type, where);
      known = mlir::DenseResourceElementsAttr::get(mlir::cast<mlir::ShapedType>(type), name, std::move(blob));
    }
    return known;
  }

  /// The format's names for an element type. MLIR's integers are signless, so either sign will do.
  static std::vector<std::string> types_for(mlir::Type element) {
    if (element.isInteger(1)) return {"BOOL"};
    if (element.isBF16()) return {"BF16"};
    if (mlir::isa<mlir::Float8E4M3FNType>(element)) return {"F8_E4M3"};
    if (mlir::isa<mlir::Float8E5M2Type>(element)) return {"F8_E5M2"};
    if (element.isF16() || element.isF32() || element.isF64())
      return {fmt::format("F{}", element.getIntOrFloatBitWidth())};
    if (!element.isInteger()) return {};
    return {fmt::format("I{}", element.getIntOrFloatBitWidth()), fmt::format("U{}", element.getIntOrFloatBitWidth())};
  }

  mlir::AsmResourceBlob blob_for(llvm::StringRef name, mlir::Type wanted, mlir::Location where) {
    const auto found = files_.tensors.find(std::string_view(name));
    if (found == files_.tensors.end()) refuse_missing(name, where);
    const safetensors_files::tensor& held = found->second;
    const auto type = mlir::dyn_cast<mlir::RankedTensorType>(wanted);
    const auto is_equal = [](std::int64_t one, std::uint64_t other) { return std::cmp_equal(one, other); };
    if (!type || !std::ranges::equal(type.getShape(), held.shape, is_equal) ||
        !llvm::is_contained(types_for(type.getElementType()), held.type)) {
      std::string text;
      llvm::raw_string_ostream(text) << wanted;
      refuse("{}: '{}' is {} here, but in {} it is {} of {}", place_of(where), name.str(), text, held.path,
             format_shape(held.shape), held.type);
    }
    const unsigned each = llvm::divideCeil(type.getElementTypeBitWidth(), 8U);
    double bytes = each;
    for (const std::uint64_t size : held.shape) bytes *= static_cast<double>(size);
    if (bytes != static_cast<double>(held.bytes.size()))
      refuse("{}: it is damaged: the tensor '{}' needs {} bytes, and has {}", held.path, name.str(), bytes,
             held.bytes.size());
    is_used_ = true;
    // The format does not promise alignment, though its own writer gives it.
    const bool is_aligned = reinterpret_cast<std::uintptr_t>(held.bytes.data()) % each == 0;
    return blob_of(is_aligned ? held.bytes : private_copy(held.bytes), std::bit_floor(each));
  }

  /// Checkpoints often differ from a model by a prefix, so the name that ends most alike is offered.
  [[noreturn]] void refuse_missing(llvm::StringRef name, mlir::Location where) const {
    if (files_.files.empty())
      refuse("{}: the file does not hold the values of '{}'; give a safetensors file with --weights", place_of(where),
             name.str());
    if (name == "__elided__" || name.starts_with("torch_tensor_"))
      refuse(
          "{}: the weights have no tensor '{}', and that name does not tell which parameter it is; export the model "
          "with its parameters' names",
          place_of(where), name.str());
    const auto nearest = std::ranges::max_element(files_.tensors, {}, [&](const auto& each) {
      return std::mismatch(each.first.rbegin(), each.first.rend(), name.rbegin(), name.rend()).first -
             each.first.rbegin();
    });
    refuse("{}: the weights have no tensor '{}'{}", place_of(where), name.str(),
           nearest == files_.tensors.end() ? "" : fmt::format("; the nearest is '{}'", nearest->first));
  }

  const safetensors_files& files_;
  std::string path_;
  llvm::SourceMgr& text_;
  std::map<std::pair<std::string, const void*>, mlir::Attribute> made_;  ///< By name and type.
  bool is_used_ = false;
};

}  // namespace pantile::detail::importer
