"""Seeded random linalg graphs, made of the things that break compilers: ragged and unit sizes, permuted maps, unsigned
casts, broadcasts along any axis, values used twice and accumulators that do not start at zero. A hostile graph
also has masks, infinities, functions, quotients, comparisons of floats and softmax.

`python3 graphs.py SEED [hostile]` prints one.
"""

import math
import random
import sys
from typing import NamedTuple

SIZES = (1, 1, 2, 3, 4, 6, 7, 8, 12, 16, 17, 24, 33, 40)
MOST_ELEMENTS = 6000


class Value(NamedTuple):
    name: str
    shape: tuple[int, ...]
    element: str

    @property
    def type(self):
        return f"tensor<{''.join(f'{size}x' for size in self.shape)}{self.element}>"


def listed(items):
    return ", ".join(map(str, items))


class Graph:
    """Values have the element type `element`. Only the operands of a product may be narrower."""

    def __init__(self, seed, elements=("i32", "i32", "f32", "f16", "bf16"), hostile=False):
        self.random = random.Random(seed)
        self.element = self.random.choice(elements)
        self.is_float = self.element != "i32"
        self.is_hostile = hostile and self.is_float
        self.arguments, self.values, self.lines = [], [], []
        steps = [
            self.product,
            self.product,
            self.product,
            self.binary,
            self.binary,
            self.unary,
            self.transpose,
            self.broadcast,
            self.reshape,
            self.reshape,
            self.slice,
            self.pad,
            self.reduce,
            self.mask,
            self.depthwise,
            self.concatenate,
            self.insert,
        ]
        if self.is_hostile:
            steps += [self.function, self.quotient, self.choose, self.softmax, self.mask, self.reduce] * 2
        self.values.append(self.argument(self.sizes(self.random.choice((1, 2, 2, 2, 3, 4)))))
        length = self.random.randint(3, 8)
        while len(self.values) < length:
            source = self.values[-1] if self.random.random() < 0.85 else self.random.choice(self.values)
            if math.prod(source.shape) > MOST_ELEMENTS:
                self.values.append(self.slice(source))
            elif result := self.random.choice(steps)(source):
                self.values.append(result)
        self.results = [self.values[-1], *self.random.sample(self.values, self.random.choice((0, 0, 1)))]

    def __str__(self):
        arguments = listed(f"{each.name}: {each.type}" for each in self.arguments)
        types = listed(each.type for each in self.results)
        lines = [*self.lines, f"return {listed(each.name for each in self.results)} : {types}"]
        return f"func.func @main({arguments}) -> ({types}) {{\n" + "".join(f"  {line}\n" for line in lines) + "}\n"

    def sizes(self, rank):
        return tuple(self.random.choice(SIZES[:8] if rank > 2 else SIZES) for _ in range(rank))

    def shuffled(self, items):
        return self.random.sample(list(items), len(items))

    def arith(self, name):
        integer = {"add": "addi", "sub": "subi", "mul": "muli", "maximum": "maxsi", "minimum": "minsi"}
        return f"arith.{name}f" if self.is_float else f"arith.{integer[name]}"

    def emit(self, text, shape, element=None):
        value = Value(f"%v{len(self.lines)}", tuple(shape), element or self.element)
        self.lines.append(f"{value.name} = {text.replace('RESULT', value.type)}")
        return value

    def argument(self, shape, element=None):
        self.arguments.append(Value(f"%a{len(self.arguments)}", tuple(shape), element or self.element))
        return self.arguments[-1]

    def number(self):
        return self.random.randint(-8, 8) / 4 if self.is_float else self.random.randint(-9, 9)

    def mask_value(self):
        if not self.is_hostile:
            return self.number()
        # A large number, the type's lowest, and minus infinity.
        masks = {
            "f32": ("-1.0e9", "0xFF7FFFFF", "0xFF800000"),
            "bf16": ("-1.0e9", "0xFF7F", "0xFF80"),
            "f16": ("-1.0e4", "0xFBFF", "0xFC00"),
        }
        return self.random.choice(masks[self.element])

    def scalar(self, number):
        return self.emit(f"arith.constant {number} : {self.element}", ()).name

    def empty(self, shape):
        return self.emit("tensor.empty() : RESULT", shape)

    def other(self, shape):
        """Anything of a shape: an earlier value, a constant, a broadcast or an argument."""
        earlier = [each for each in self.values if each.shape == tuple(shape)]
        choice = self.random.random()
        if earlier and choice < 0.4:
            return self.random.choice(earlier)
        if shape and choice < 0.7:
            added = sorted(self.random.sample(range(len(shape)), self.random.randint(1, len(shape))))
            return self.spread(self.other([size for axis, size in enumerate(shape) if axis not in added]), shape, added)
        if math.prod(shape) <= 64 and choice < 0.8:

            def literal(rest):
                return f"[{listed(literal(rest[1:]) for _ in range(rest[0]))}]" if rest else self.number()

            return self.emit(f"arith.constant dense<{literal(shape)}> : RESULT", shape)
        return self.argument(shape)

    def start(self, shape):
        if self.random.random() < 0.4:
            return self.other(shape)
        number = self.scalar(self.number() * self.random.choice((0, 0, 1)))
        return self.emit(
            f"linalg.fill ins({number} : {self.element}) outs({self.empty(shape).name} : RESULT) -> RESULT", shape
        )

    def generic(self, loops, inputs, output, body):
        """`inputs` and `output` pair a value with its indices. The body has %x0, %x1, ... and %out, and defines %y."""
        maps = listed(f"affine_map<({listed(loops)}) -> ({listed(indices)})>" for _, indices in [*inputs, output])
        kinds = listed('"parallel"' if loop in output[1] else '"reduction"' for loop in loops)
        values = [value for value, _ in inputs]
        block = listed([*(f"%x{n}: {value.element}" for n, value in enumerate(values)), f"%out: {self.element}"])
        return self.emit(
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
            f" ins({listed(each.name for each in values)} : {listed(each.type for each in values)})"
            f" outs({output[0].name} : RESULT) {{\n  ^bb0({block}):\n"
            + "".join(f"    {line}\n" for line in [*body, f"linalg.yield %y : {self.element}"])
            + "  } -> RESULT",
            output[0].shape,
        )

    def named(self, name, inputs, output, tail="-> RESULT"):
        return self.emit(
            f"linalg.{name} ins({listed(each.name for each in inputs)} : "
            f"{listed(each.type for each in inputs)}) outs({output.name} : RESULT) {tail}",
            output.shape,
        )

    def product(self, source):
        if not 1 <= len(source.shape) <= 4:
            return None
        element = self.element
        sizes = {f"d{axis}": size for axis, size in enumerate(source.shape)}
        left = list(sizes)
        summed = self.random.sample(left, 2 if len(left) > 2 and self.random.random() < 0.3 else 1)
        batch = [loop for loop in left if loop not in summed and len(left) > 2 and self.random.random() < 0.4]
        sizes["n"] = self.random.choice(SIZES)
        right = self.shuffled([*summed, *batch, "n"])
        kept = [loop for loop in sizes if loop not in summed]
        kept = self.shuffled(kept) if self.random.random() < 0.3 else kept
        if self.is_float:
            weights = self.other([sizes[loop] for loop in right])
            body = [f"%p = arith.mulf %x0, %x1 : {element}"]
        else:
            source = self.emit(f"arith.trunci {source.name} : {source.type} to RESULT", source.shape, "i8")
            weights = self.argument([sizes[loop] for loop in right], "i8")
            body = [f"%w{n} = arith.ext{self.random.choice('su')}i %x{n} : i8 to i32" for n in (0, 1)]
            body += [
                f"%c{n} = arith.subi %w{n}, {self.scalar(self.random.choice((0, 0, 0, 131, -7)))} : i32" for n in (0, 1)
            ]
            body += ["%p = arith.muli %c1, %c0 : i32"]
        body += [f"%y = {self.arith('add')} {listed(self.shuffled(['%p', '%out']))} : {element}"]
        start = self.start([sizes[loop] for loop in kept])
        return self.generic(self.shuffled(sizes), [(source, left), (weights, right)], (start, kept), body)

    def depthwise(self, source):
        if len(source.shape) != 4:
            return None
        is_first = self.random.random() < 0.5
        shape = list(source.shape)
        taps, strides, dilations = [], [], []
        for axis in (2, 3) if is_first else (1, 2):
            dilations.append(self.random.choice((1, 1, 2)))
            strides.append(self.random.choice((1, 1, 2, 3)))
            taps.append(self.random.randint(1, min(3, (shape[axis] - 1) // dilations[-1] + 1)))
            shape[axis] = (shape[axis] - (taps[-1] - 1) * dilations[-1] - 1) // strides[-1] + 1
        weights = self.other([shape[1], *taps] if is_first else [*taps, shape[3]])
        name = (
            f"depthwise_conv_2d_{'nchw_chw' if is_first else 'nhwc_hwc'} "
            f"{{strides = dense<{strides}> : tensor<2xi64>, dilations = dense<{dilations}> : tensor<2xi64>}}"
        )
        return self.named(name, [source, weights], self.start(shape))

    def binary(self, source):
        name = self.random.choice(("add", "sub", "mul", "max", "min"))
        return self.named(name, self.shuffled([source, self.other(source.shape)]), self.empty(source.shape))

    def unary(self, source):
        name = self.random.choice(("arith.negf", "math.absf") if self.is_float else ("math.absi",))
        return self.emit(f"{name} {source.name} : RESULT", source.shape)

    def function(self, source):
        name = self.random.choice(("exp", "tanh", "erf", "log", "sqrt", "rsqrt", "floor", "sin"))
        if name in ("log", "sqrt", "rsqrt"):
            source = self.emit(f"math.absf {source.name} : RESULT", source.shape)
        return self.emit(f"math.{name} {source.name} : RESULT", source.shape)

    def quotient(self, source):
        return self.named("div", self.shuffled([source, self.other(source.shape)]), self.empty(source.shape))

    def choose(self, source):
        loops = [f"d{axis}" for axis in range(len(source.shape))]
        body = [
            f"%c = arith.cmpf {self.random.choice(('oeq', 'olt', 'uge', 'une'))}, %x0, %x1 : {self.element}",
            f"%y = arith.select %c, %x0, {self.scalar(self.number())} : {self.element}",
        ]
        inputs = [(source, loops), (self.other(source.shape), loops)]
        return self.generic(loops, inputs, (self.empty(source.shape), loops), body)

    def softmax(self, source):
        if not source.shape:
            return None
        name = f"softmax dimension({self.random.randrange(len(source.shape))})"
        return self.named(name, [source], self.empty(source.shape))

    def transpose(self, source):
        order = self.shuffled(range(len(source.shape)))
        shape = [source.shape[axis] for axis in order]
        return self.named("transpose", [source], self.empty(shape), f"permutation = {order}") if order else None

    def spread(self, source, shape, added):
        return self.named("broadcast", [source], self.empty(shape), f"dimensions = {added}")

    def broadcast(self, source):
        axis = self.random.randint(0, len(source.shape))
        shape = [*source.shape[:axis], self.random.choice(SIZES[:7]), *source.shape[axis:]]
        return self.spread(source, shape, [axis]) if len(shape) <= 4 else None

    def reshape(self, source):
        shape = source.shape
        if not shape:
            return None
        axis = self.random.randrange(len(shape))
        is_collapse = axis + 1 < len(shape) and (len(shape) >= 4 or self.random.random() < 0.5)
        groups = [[n] for n in range(len(shape) + (0 if is_collapse else 1))]
        groups[axis : axis + 2] = [[axis, axis + 1]]
        if is_collapse:
            return self.emit(
                f"tensor.collapse_shape {source.name} {groups} : {source.type} into RESULT",
                [*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :]],
            )
        inner = self.random.choice([n for n in range(1, shape[axis] + 1) if shape[axis] % n == 0])
        shape = [*shape[:axis], shape[axis] // inner, inner, *shape[axis + 1 :]]
        text = f"tensor.expand_shape {source.name} {groups} output_shape {shape} : {source.type} into RESULT"
        return self.emit(text, shape) if len(shape) <= 5 else None

    def window(self, shape):
        offsets = [self.random.choice((0, self.random.randint(0, size // 2))) for size in shape]
        strides = [self.random.choice((1, 1, 1, 2, 3)) for _ in shape]
        room = [(size - 1 - offset) // stride + 1 for size, offset, stride in zip(shape, offsets, strides, strict=True)]
        sizes = [self.random.choice((most, self.random.randint(1, most))) for most in room]
        return sizes, f"{offsets} {sizes} {strides}"

    def slice(self, source):
        sizes, text = self.window(source.shape)
        sizes = [size for size in sizes if size > 1] if self.random.random() < 0.3 else sizes
        return self.emit(f"tensor.extract_slice {source.name}{text} : {source.type} to RESULT", sizes)

    def insert(self, source):
        sizes, text = self.window(source.shape)
        part = self.other(sizes)
        return self.emit(
            f"tensor.insert_slice {part.name} into {source.name}{text} : {part.type} into RESULT", source.shape
        )

    def pad(self, source):
        if not source.shape:
            return None
        low, high = ([self.random.choice((0, 0, 1, 2)) for _ in source.shape] for _ in range(2))
        value = self.scalar(self.number() * self.random.choice((0, 1)))
        block = listed(f"%i{axis}: index" for axis in range(len(low)))
        return self.emit(
            f"tensor.pad {source.name} low{low} high{high} {{\n  ^bb0({block}):\n"
            f"    tensor.yield {value} : {self.element}\n  }} : {source.type} to RESULT",
            [sum(parts) for parts in zip(source.shape, low, high, strict=True)],
        )

    def concatenate(self, source):
        if not source.shape:
            return None
        axis = self.random.randrange(len(source.shape))
        shape = list(source.shape)
        shape[axis] = self.random.choice((shape[axis], 1, 5))
        parts = self.shuffled([source, self.other(shape)])
        shape[axis] += source.shape[axis]
        return self.emit(
            f"tensor.concat dim({axis}) {listed(each.name for each in parts)} : "
            f"({listed(each.type for each in parts)}) -> RESULT",
            shape,
        )

    def reduce(self, source):
        loops = [f"d{axis}" for axis in range(len(source.shape))]
        if not loops:
            return None
        kept = self.random.sample(range(len(loops)), self.random.choice((len(loops) - 1, len(loops) // 2)))
        how = self.arith(self.random.choice(("add", "add", "maximum", "minimum")))
        start = self.start([source.shape[axis] for axis in kept])
        return self.generic(
            self.shuffled(loops),
            [(source, loops)],
            (start, [loops[axis] for axis in kept]),
            [f"%y = {how} %out, %x0 : {self.element}"],
        )

    def mask(self, source):
        loops = [f"d{axis}" for axis in range(len(source.shape))]
        if not loops:
            return None
        body = [f"%i{n} = linalg.index {self.random.randrange(len(loops))} : index" for n in (0, 1)]
        body += [
            f"%c = arith.cmpi {self.random.choice(('ule', 'slt', 'ne', 'uge'))}, %i0, %i1 : index",
            f"%y = arith.select %c, %x0, {self.scalar(self.mask_value())} : {self.element}",
        ]
        return self.generic(loops, [(source, loops)], (self.empty(source.shape), loops), body)


if __name__ == "__main__":
    print(Graph(int(sys.argv[1]), hostile=sys.argv[2:] == ["hostile"]), end="")
