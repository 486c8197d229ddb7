// What the interpreter must know of pantile's own additions to tile IR.
#pragma once

#include <pantile/dialect/dialect.hpp>
#include <pantile/sim/interpreter.hpp>

namespace pantile::detail::interpreter {

/// The IR's integers have no sign, and its f32 does not tell of tf32, so a product for a matrix unit names its types.
inline std::array<operand_reading, 2> readings_of(mlir::Operation* product) {
  const auto names = product->getAttrOfType<mlir::ArrayAttr>(operands_attribute);
  const auto reading = [&](unsigned which) {
    const auto name = names && names.size() == 2 ? mlir::dyn_cast<mlir::StringAttr>(names[which]) : nullptr;
    const bool is_unsigned = mlir::getElementTypeOrSelf(product->getOperand(which)).isUnsignedInteger(8);
    return is_unsigned || (name && name == "u8") ? operand_reading::unsigned_byte
           : name && name == "f32"               ? operand_reading::tf32
                                                 : operand_reading::as_typed;
  };
  return {reading(0), reading(1)};
}

inline void translate_tensor(translator& code, mlir::Operation* op) {
  code.emit([result = memref_operand(code, op->getResult(0)), from = code.slots_of(op->getOperands()),
             addresses = code.handlers().addresses](agent& self) {
    const auto [storage, offset] = addresses->resolve(self, self[from[0]]);
    result(self).point_at(*storage, offset);
    for (std::int64_t dimension = 0; dimension < result.rank; ++dimension) {
      result(self).size(dimension) = self[from.at(1 + dimension)];
      result(self).stride(dimension) = self[from.at(1 + result.rank + dimension)];
    }
    return true;
  });
}

inline void add_tile_ops(handler_table& handlers) {
  handlers.add(tensor_op::getOperationName(), translate_tensor);
  handlers.add("vector.contract",
               [](translator& code, mlir::Operation* op) { translate_contraction(code, op, readings_of(op)); });
}

}  // namespace pantile::detail::interpreter
