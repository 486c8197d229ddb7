// Loops, conditions and calls, as jumps between steps. An agent can therefore be suspended at any depth.
#pragma once

#include <pantile/sim/interpreter/machine.hpp>

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

namespace pantile::detail::interpreter {

inline void emit_loop(translator& code, slot counter, slot lower, slot upper, slot stride,
                      const std::function<void()>& body) {
  const std::size_t entry = code.emit({});
  body();
  code.emit([=](agent& self) {
    if (!__builtin_add_overflow(self[counter], self[stride], &self[counter]) && self[counter] < self[upper])
      self.jump(entry + 1);
    return true;
  });
  code.patch(entry, [=, end = code.next_step()](agent& self) {
    if (translator::steering(self[stride]) < 1) fail("its step is {}", self[stride]);
    self[counter] = translator::steering(self[lower]);
    if (self[counter] >= translator::steering(self[upper])) self.jump(end);
    return true;
  });
}

/// For a loop whose block takes its index and then what it carries, which its results are at the end.
inline void emit_carrying_loop(translator& code, mlir::Operation* loop, mlir::ValueRange start, slot lower, slot upper,
                               slot stride) {
  mlir::Block& body = loop->getRegion(0).front();
  const mlir::ValueRange carried = body.getArguments().drop_front();
  code.emit_copies(carried, start);
  emit_loop(code, code.slot_of(body.getArgument(0)), lower, upper, stride, [&] {
    code.translate(body);
    code.emit_copies(carried, body.getTerminator()->getOperands());
  });
  for (const auto& [result, last] : llvm::zip(loop->getResults(), carried)) code.alias(result, last);
}

inline void translate_for(translator& code, mlir::Operation* op) {
  auto loop = mlir::cast<mlir::scf::ForOp>(op);
  emit_carrying_loop(code, op, loop.getInitArgs(), code.slot_of(loop.getLowerBound()),
                     code.slot_of(loop.getUpperBound()), code.slot_of(loop.getStep()));
}

/// One agent takes the iterations in order.
inline void translate_forall(translator& code, mlir::scf::ForallOp loop, std::int64_t dimension) {
  if (!loop.getOutputs().empty()) refuse("{}the interpreter does not model tensors", place_of(loop));
  if (dimension == loop.getRank()) {
    code.translate(*loop.getBody());
    return;
  }
  emit_loop(code, code.slot_of(loop.getInductionVar(dimension)),
            code.slot_of_number(loop.getMixedLowerBound()[dimension]),
            code.slot_of_number(loop.getMixedUpperBound()[dimension]),
            code.slot_of_number(loop.getMixedStep()[dimension]), [&] { translate_forall(code, loop, dimension + 1); });
}

inline void translate_if(translator& code, mlir::Operation* op) {
  const auto branch = [&](mlir::Region& region) {
    if (region.empty()) return;
    code.translate(region.front());
    code.emit_copies(op->getResults(), region.front().getTerminator()->getOperands());
  };
  const std::size_t test = code.emit({});
  branch(op->getRegion(0));
  const std::size_t skip = code.emit({});
  branch(op->getRegion(1));
  code.patch(test, [skip, condition = code.slot_of(op->getOperand(0))](agent& self) {
    if (translator::steering(self[condition]) == 0) self.jump(skip + 1);
    return true;
  });
  code.patch(skip, [end = code.next_step()](agent& self) {
    self.jump(end);
    return true;
  });
}

inline void call_stand_in(translator& code, mlir::Operation* op, llvm::StringRef name) {
  const auto stand_in = code.handlers().functions.find(name);
  if (stand_in == code.handlers().functions.end()) refuse("{}@{} has no body to interpret", place_of(op), name.str());
  stand_in->second(code, op);
}

/// The callee's body takes the place of the call.
inline void translate_call(translator& code, mlir::Operation* op) {
  const auto name = op->getAttrOfType<mlir::FlatSymbolRefAttr>("callee");
  if (!name) refuse("{}the interpreter does not model calls through pointers", place_of(op));
  auto callee = mlir::SymbolTable::lookupNearestSymbolFrom<mlir::FunctionOpInterface>(op, name);
  if (!callee || callee.isExternal()) return call_stand_in(code, op, name.getValue());
  if (llvm::is_contained(code.open_calls, callee.getOperation()))
    refuse("{}the interpreter does not model recursion", place_of(op));
  code.open_calls.push_back(callee);
  code.emit_copies(callee.getArguments(), op->getOperands());
  code.translate(callee.getFunctionBody(), op->getResults());
  code.open_calls.pop_back();
}

inline void add_control(handler_table& handlers) {
  handlers.add("scf.for", translate_for);
  handlers.add("scf.if", translate_if);
  handlers.add("scf.forall", [](translator& code, mlir::Operation* op) {
    translate_forall(code, mlir::cast<mlir::scf::ForallOp>(op), 0);
  });
  handlers.add("scf.execute_region",
               [](translator& code, mlir::Operation* op) { code.translate(op->getRegion(0), op->getResults()); });
  handlers.add("func.call", translate_call);
}

}  // namespace pantile::detail::interpreter
