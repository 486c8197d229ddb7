// The LLVM dialect. A pointer is a number in an `address_space`, and a struct's lanes are those of its fields in order.
#pragma once

#include <pantile/sim/interpreter/buffers.hpp>
#include <pantile/sim/interpreter/control.hpp>
#include <pantile/sim/interpreter/sums.hpp>

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/IR/Matchers.h>

namespace pantile::detail::interpreter {

class pointer_operand {
 public:
  pointer_operand(translator& code, mlir::Value value)
      : first_(code.slot_of(value)), addresses_(code.handlers().addresses.get()) {}

  /// `number` picks from a vector of pointers.
  memory_place operator()(agent& self, std::size_t number = 0) const {
    return addresses_->resolve(self, self[first_ + number]);
  }

 private:
  slot first_;
  const address_space* addresses_;
};

inline lane bytes_in_memory(mlir::Operation* op, mlir::Type type) {
  if (const auto list = mlir::dyn_cast<mlir::LLVM::LLVMArrayType>(type))
    return static_cast<lane>(list.getNumElements()) * bytes_in_memory(op, list.getElementType());
  if (mlir::isa<mlir::LLVM::LLVMStructType>(type))
    refuse("{}the interpreter does not model structs in memory", place_of(op));
  const auto vector = mlir::dyn_cast<mlir::VectorType>(type);
  return (vector ? vector.getNumElements() : 1) * number_type(type).bytes();
}

inline void translate_element_pointer(translator& code, mlir::Operation* op) {
  auto pointer = mlir::cast<mlir::LLVM::GEPOp>(op);
  struct term {
    slot index;
    bool is_vector;
    lane bytes;
  };
  std::vector<term> terms;
  mlir::Type type = pointer.getElemType();
  for (const auto index : pointer.getIndices()) {
    if (!terms.empty()) {
      const auto list = mlir::dyn_cast<mlir::LLVM::LLVMArrayType>(type);
      type = list ? list.getElementType() : mlir::getElementTypeOrSelf(type);
    }
    const auto value = mlir::dyn_cast<mlir::Value>(index);
    terms.push_back({value ? code.slot_of(value) : code.slot_of_number(mlir::cast<mlir::IntegerAttr>(index)),
                     value && code.width_of(value) > 1, bytes_in_memory(op, type)});
  }
  code.emit([terms, base = code.slot_of(pointer.getBase()), has_bases = code.width_of(pointer.getBase()) > 1,
             to = code.slot_of(pointer.getResult()), count = code.width_of(pointer.getResult())](agent& self) {
    for (std::int64_t number = 0; number < count; ++number) {
      lane sum = self[base + (has_bases ? number : 0)];
      for (const term& each : terms) {
        const lane index = self[each.index + (each.is_vector ? number : 0)];
        sum = is_marked(sum) || is_marked(index)
                  ? marked(undefined)
                  : static_cast<lane>((static_cast<std::uint64_t>(index) * each.bytes) + sum);
      }
      self[to + number] = sum;
    }
    return true;
  });
}

inline void emit_pointer_access(translator& code, mlir::Operation* op, mlir::Value value, mlir::Value address) {
  const auto alignment = op->getAttrOfType<mlir::IntegerAttr>("alignment");
  code.emit([is_load = op->getNumResults() == 1, pointer = pointer_operand(code, address), data = code.slot_of(value),
             type = number_type(value.getType()), count = code.width_of(value),
             multiple = alignment ? std::max<lane>(alignment.getInt(), 1) : 1](agent& self) {
    const auto [storage, offset] = pointer(self);
    if (unsigned_remainder(offset, multiple) != 0)
      fail("it assumes a multiple of {} and is at byte {} of {}", multiple, offset, storage->name);
    is_load ? storage->read(offset, type, self.at(data), count) : storage->write(offset, type, self.at(data), count);
    return true;
  });
}

/// Loads take (pointers, mask, pass-through) and stores (values, pointers, mask). One pointer stands for a row of them.
inline void translate_masked_access(translator& code, mlir::Operation* op) {
  const bool is_load = op->getNumResults() == 1;
  const mlir::Value value = is_load ? op->getResult(0) : op->getOperand(0);
  const mlir::Value pointers = op->getOperand(is_load ? 0 : 1);
  if (is_load && op->getNumOperands() == 3) code.emit_copies(value, op->getOperand(2));
  if (is_load && op->getNumOperands() < 3) filled_with(marked(undefined))(code, op);
  code.emit([is_load, pointer = pointer_operand(code, pointers),
             is_row = !mlir::isa<mlir::VectorType>(pointers.getType()),
             mask = code.slot_of(op->getOperand(is_load ? 1 : 2)), data = code.slot_of(value),
             type = number_type(value.getType()), count = code.width_of(value)](agent& self) {
    for (std::int64_t index = 0; index < count; ++index) {
      if (translator::steering(self[mask + index]) == 0) continue;
      const auto [storage, start] = pointer(self, is_row ? 0 : index);
      const lane offset = start + (is_row ? index * type.bytes() : 0);
      is_load ? storage->read(offset, type, self.at(data + index), 1)
              : storage->write(offset, type, self.at(data + index), 1);
    }
    return true;
  });
}

inline void translate_atomic(translator& code, mlir::Operation* op) {
  auto atomic = mlir::cast<mlir::LLVM::AtomicRMWOp>(op);
  if (atomic.getBinOp() != mlir::LLVM::AtomicBinOp::add && atomic.getBinOp() != mlir::LLVM::AtomicBinOp::fadd)
    refuse("{}the interpreter models only atomic additions", place_of(op));
  code.emit([pointer = pointer_operand(code, atomic.getPtr()), term = code.slot_of(atomic.getVal()),
             to = code.slot_of(atomic.getRes()), type = number_type(atomic.getType())](agent& self) {
    const auto [storage, offset] = pointer(self);
    self[to] = add_in_memory(*storage, offset, type, self[term]);
    return true;
  });
}

/// Garbage becomes some fixed number, here zero.
inline void translate_freeze(translator& code, mlir::Operation* op) {
  code.emit([from = code.slot_of(op->getOperand(0)), to = code.slot_of(op->getResult(0)),
             count = code.width_of(op->getResult(0))](agent& self) {
    std::replace_copy_if(self.at(from), self.at(from) + count, self.at(to), is_marked, 0);
    return true;
  });
}

inline void translate_stack_memory(translator& code, mlir::Operation* op) {
  code.emit([bytes = bytes_in_memory(op, mlir::cast<mlir::LLVM::AllocaOp>(op).getElemType()), home = code.reserve(1),
             count = code.slot_of(op->getOperand(0)), to = code.slot_of(op->getResult(0)),
             addresses = code.handlers().addresses, name = std::string("private memory")](agent& self) {
    memory& storage = self.allocate_once(home, name, bytes_for(self[count], bytes));
    storage.is_private = true;
    self[to] = addresses->address_of(storage);
    return true;
  });
}

/// The first lane of a field.
inline std::int64_t start_of_field(translator& code, mlir::Type type, llvm::ArrayRef<std::int64_t> path) {
  if (path.empty()) return 0;
  // The verifier looks only at a position's low half.
  if (!std::in_range<std::uint32_t>(path.front())) fail("there is no field {} in {}", path.front(), text_of(type));
  if (const auto list = mlir::dyn_cast<mlir::LLVM::LLVMArrayType>(type))
    return (path.front() * code.width_of(list.getElementType())) +
           start_of_field(code, list.getElementType(), path.drop_front());
  const llvm::ArrayRef<mlir::Type> fields = mlir::cast<mlir::LLVM::LLVMStructType>(type).getBody();
  std::int64_t start = start_of_field(code, fields[path.front()], path.drop_front());
  for (const mlir::Type earlier : fields.take_front(path.front())) start += code.width_of(earlier);
  return start;
}

inline void emit_extraction(translator& code, mlir::Operation* op, std::int64_t start) {
  const mlir::Value part = op->getResult(0);
  code.emit_move(code.slot_of(part), code.slot_of(op->getOperand(0)) + start, code.width_of(part));
}

/// Of insertelement and extractelement.
inline std::int64_t constant_position(translator& code, mlir::Operation* op) {
  llvm::APInt position;
  if (!mlir::matchPattern(op->getOperands().back(), mlir::m_ConstantInt(&position)) ||
      position.uge(code.width_of(op->getOperand(0))))
    refuse("{}the interpreter models only constant positions in a vector", place_of(op));
  return position.getSExtValue();
}

/// Between the two sides of a conversion that is half done. A memref's descriptor has two pointers, an offset in
/// elements, its sizes and its strides.
inline void translate_cast(translator& code, mlir::Operation* op) {
  const mlir::Value source = op->getNumOperands() == 1 ? op->getOperand(0) : nullptr;
  const mlir::Value result = op->getNumResults() == 1 ? op->getResult(0) : nullptr;
  const auto is_memref = [](mlir::Value value) { return mlir::isa<mlir::MemRefType>(value.getType()); };
  const bool packs = source && result && is_memref(source) && code.width_of(result) == code.width_of(source) + 1;
  const bool unpacks = source && result && is_memref(result) && code.width_of(source) == code.width_of(result) + 1;
  if (packs || unpacks) {
    code.emit([packs, view = memref_operand(code, packs ? source : result),
               fields = code.slot_of(packs ? result : source), addresses = code.handlers().addresses](agent& self) {
      if (packs) {
        self[fields] = self[fields + 1] = addresses->address_of(view(self).storage());
        self[fields + 2] = view(self).offset() / view.type.bytes();
        std::copy_n(self.at(view.first + 2), 2 * view.rank, self.at(fields + 3));
        return true;
      }
      const auto [storage, offset] = addresses->resolve(self, self[fields + 1]);
      view(self).point_at(*storage, offset + (self[fields + 2] * view.type.bytes()));
      std::copy_n(self.at(fields + 3), 2 * view.rank, self.at(view.first + 2));
      return true;
    });
    return;
  }
  if (!source || !result || code.width_of(source) != code.width_of(result) || is_memref(source) != is_memref(result))
    refuse("{}the interpreter does not model this unrealized cast", place_of(op));
  const auto is_number = [](mlir::Value value) { return mlir::getElementTypeOrSelf(value).isIntOrIndex(); };
  if (is_memref(source) || !is_number(source) || !is_number(result)) return pass_on(code, op);
  code.handlers().ops.at("arith.index_cast")(code, op);
}

inline void add_llvm_aggregates(handler_table& handlers) {
  namespace llvm_ops = mlir::LLVM;
  handlers.add("llvm.insertvalue", [](translator& code, mlir::Operation* op) {
    emit_insertion(
        code, op, op->getOperand(0), op->getOperand(1),
        start_of_field(code, op->getResult(0).getType(), mlir::cast<llvm_ops::InsertValueOp>(op).getPosition()));
  });
  handlers.add("llvm.extractvalue", [](translator& code, mlir::Operation* op) {
    emit_extraction(
        code, op,
        start_of_field(code, op->getOperand(0).getType(), mlir::cast<llvm_ops::ExtractValueOp>(op).getPosition()));
  });
  handlers.add("llvm.insertelement", [](translator& code, mlir::Operation* op) {
    emit_insertion(code, op, op->getOperand(0), op->getOperand(1), constant_position(code, op));
  });
  handlers.add("llvm.extractelement",
               [](translator& code, mlir::Operation* op) { emit_extraction(code, op, constant_position(code, op)); });
  handlers.add("llvm.shufflevector", [](translator& code, mlir::Operation* op) {
    const std::vector<slot> both = all_lanes(code, op->getOperands());
    std::vector<slot> picked;
    for (const int each : mlir::cast<llvm_ops::ShuffleVectorOp>(op).getMask())
      picked.push_back(both[std::max(each, 0)]);
    emit_rearrangement(code, op->getResult(0), picked);
  });
  using kind = mlir::vector::CombiningKind;
  for (const auto& [name, each] : {std::pair{"add", kind::ADD},
                                   {"fadd", kind::ADD},
                                   {"mul", kind::MUL},
                                   {"fmul", kind::MUL},
                                   {"and", kind::AND},
                                   {"or", kind::OR},
                                   {"xor", kind::XOR},
                                   {"smax", kind::MAXSI},
                                   {"smin", kind::MINSI},
                                   {"umax", kind::MAXUI},
                                   {"umin", kind::MINUI},
                                   {"fmax", kind::MAXNUMF},
                                   {"fmin", kind::MINNUMF},
                                   {"fmaximum", kind::MAXIMUMF},
                                   {"fminimum", kind::MINIMUMF}}) {
    handlers.add(fmt::format("llvm.intr.vector.reduce.{}", name),
                 [each](translator& code, mlir::Operation* op) { emit_reduction(code, op, each); });
  }
}

/// Add it after the arithmetic, whose meanings it borrows.
inline void add_llvm(handler_table& handlers) {
  add_synonyms(
      handlers, "llvm",
      "mlir.constant=arith.constant mlir.poison=ub.poison mlir.undef=ub.poison add=arith.addi sub=arith.subi "
      "mul=arith.muli sdiv=arith.divsi udiv=arith.divui srem=arith.remsi urem=arith.remui and=arith.andi "
      "or=arith.ori xor=arith.xori shl=arith.shli lshr=arith.shrui ashr=arith.shrsi icmp=arith.cmpi "
      "fcmp=arith.cmpf select=arith.select sext=arith.extsi zext=arith.extui trunc=arith.trunci fpext=arith.extf "
      "fptrunc=arith.truncf sitofp=arith.sitofp uitofp=arith.uitofp fptosi=arith.fptosi fptoui=arith.fptoui "
      "fadd=arith.addf fsub=arith.subf fmul=arith.mulf fdiv=arith.divf frem=arith.remf fneg=arith.negf "
      "bitcast=arith.bitcast ptrtoint=arith.index_castui inttoptr=arith.index_castui call=func.call");
  add_synonyms(handlers, "llvm.intr",
               "smin=arith.minsi smax=arith.maxsi umin=arith.minui umax=arith.maxui maximum=arith.maximumf "
               "minimum=arith.minimumf maxnum=arith.maxnumf minnum=arith.minnumf abs=math.absi fabs=math.absf "
               "copysign=math.copysign floor=math.floor ceil=math.ceil round=math.round roundeven=math.roundeven "
               "trunc=math.trunc sqrt=math.sqrt exp=math.exp exp2=math.exp2 log=math.log log2=math.log2 pow=math.powf "
               "sin=math.sin cos=math.cos tanh=math.tanh fma=math.fma fmuladd=math.fma");
  add_llvm_aggregates(handlers);
  handlers.add("llvm.mlir.zero", filled_with(0));
  handlers.add("llvm.addrspacecast", pass_on);
  handlers.add("llvm.intr.prefetch", ignore);
  handlers.add("llvm.intr.assume", ignore);
  handlers.add("llvm.freeze", translate_freeze);
  handlers.add("llvm.atomicrmw", translate_atomic);
  handlers.add("llvm.getelementptr", translate_element_pointer);
  handlers.add("llvm.alloca", translate_stack_memory);
  handlers.add("llvm.load", [](translator& code, mlir::Operation* op) {
    emit_pointer_access(code, op, op->getResult(0), op->getOperand(0));
  });
  handlers.add("llvm.store", [](translator& code, mlir::Operation* op) {
    emit_pointer_access(code, op, op->getOperand(0), op->getOperand(1));
  });
  for (const char* name : {"load", "store", "gather", "scatter"})
    handlers.add(fmt::format("llvm.intr.masked.{}", name), translate_masked_access);
  handlers.add("llvm.call_intrinsic", [](translator& code, mlir::Operation* op) {
    call_stand_in(code, op, mlir::cast<mlir::LLVM::CallIntrinsicOp>(op).getIntrin());
  });
  handlers.add("builtin.unrealized_conversion_cast", translate_cast);
}

}  // namespace pantile::detail::interpreter
