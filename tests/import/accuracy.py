"""The error of each math function, in ulp, against NumPy in f64. The bounds are those of docs/language.md."""

import math
from dataclasses import dataclass

import numpy as np
from common import function

FORMATS = {"f32": (24, -126, 127), "f16": (11, -14, 15), "bf16": (8, -126, 127)}  # Bits, least and most exponent.
EDGES = [0, 1, 2, 0.5, 3, 10, 1e-45, 1e-40, 1.17549435e-38, 3.4028235e38, 87.3, 88.72283, 88.72284, 103.9, np.inf]
erf, erfc = np.vectorize(math.erf), np.vectorize(math.erfc)


def ulp_of(values, element):
    bits, least, most = FORMATS[element]
    exponent = np.where(values == 0, least, np.frexp(values)[1] - 1)
    return np.ldexp(1.0, np.clip(exponent, least, most) - bits + 1)


def rounded(values, element):
    """From f64, once."""
    with np.errstate(all="ignore"):
        unit = ulp_of(values, element)
        result = np.rint(values / unit) * unit
        return np.where(abs(result) >= 2.0 ** (FORMATS[element][2] + 1), values * np.inf, result)


def errors(got, wanted, element):
    """An infinity counts as the number after the largest. A NaN, and the sign of an exact zero, must match."""
    limit = 2.0 ** (FORMATS[element][2] + 1)
    got, wanted = np.clip(got.astype(float), -limit, limit), np.clip(wanted, -limit, limit)
    distance = np.nan_to_num(abs(got - wanted) / ulp_of(wanted, element))
    differs = (np.isnan(got) != np.isnan(wanted)) | ((wanted == 0) & (np.signbit(got) != np.signbit(wanted)))
    return np.where(differs, np.inf, distance)


def fused(a, b, c):
    """a * b + c rounded to odd in f64, which rounds to any narrower type as the exact value does."""
    total = a * b + c
    from_c = total - a * b
    lost = (a * b - (total - from_c)) + (c - from_c)
    moves = np.isfinite(total) & (lost != 0) & (total.view(np.int64) % 2 == 0)
    return np.where(moves, np.nextafter(total, np.copysign(np.inf, lost)), total)


@dataclass
class Function:
    text: str  # It may use %a, %b and %c.
    reference: object
    ulp: float  # In f32. 0.5 means correctly rounded, ties included.
    ulp_on_hopper: float = 0


FUNCTIONS = {
    "divf": Function("arith.divf %a, %b", lambda a, b, c: a / b, 0.5),
    "sqrt": Function("math.sqrt %a", lambda a, b, c: np.sqrt(a), 0.5),
    "fma": Function("math.fma %a, %b, %c", fused, 0.5),
    "rsqrt": Function("math.rsqrt %a", lambda a, b, c: 1 / np.sqrt(a), 1.5),
    "exp": Function("math.exp %a", lambda a, b, c: np.exp(a), 1.5, ulp_on_hopper=2.5),
    "exp2": Function("math.exp2 %a", lambda a, b, c: np.exp2(a), 1.5),
    "expm1": Function("math.expm1 %a", lambda a, b, c: np.expm1(a), 1.5),
    "log": Function("math.log %a", lambda a, b, c: np.log(a), 1.5),
    "log2": Function("math.log2 %a", lambda a, b, c: np.log2(a), 2),
    "log10": Function("math.log10 %a", lambda a, b, c: np.log10(a), 1),
    "log1p": Function("math.log1p %a", lambda a, b, c: np.log1p(a), 1.5),
    "pow": Function("math.powf %a, %b", lambda a, b, c: np.power(a, b), 1),
    "tanh": Function("math.tanh %a", lambda a, b, c: np.tanh(a), 1.5),
    "erf": Function("math.erf %a", lambda a, b, c: erf(a), 1.5),
    "erfc": Function("math.erfc %a", lambda a, b, c: erfc(a), 4),
    "sin": Function("math.sin %a", lambda a, b, c: np.sin(a), 1.5),
    "cos": Function("math.cos %a", lambda a, b, c: np.cos(a), 1.5),
}


# With matrices of ones, the results are a / b and 1 / b, each in the epilogue of a matmul of M x 1 by 1 x N.
DIVIDING_EPILOGUE = function(
    "%x: tensor<Mx1xi8>, %w: tensor<1xNxi8>, %a: T, %b: T",
    "T, T",
    [
        "%zeros = arith.constant dense<0> : I",
        "%ones = arith.constant dense<1.0> : T",
        *(
            line
            for n, dividend in enumerate(["%a", "%ones"])
            for line in (
                f"%p{n} = linalg.matmul ins(%x, %w : tensor<Mx1xi8>, tensor<1xNxi8>) outs(%zeros : I) -> I",
                f"%f{n} = arith.sitofp %p{n} : I to T",
                f"%d{n} = arith.mulf %f{n}, %b : T",
                f"%y{n} = arith.divf {dividend}, %d{n} : T",
            )
        ),
    ],
    "%y0, %y1",
)
DIVIDING_EPILOGUE = DIVIDING_EPILOGUE.replace("T", "tensor<MxNxf32>").replace("I", "tensor<MxNxi32>")


def every_value(element):
    patterns = np.arange(2**16, dtype=np.uint32)
    return patterns.astype(np.uint16).view(np.float16) if element == "f16" else (patterns << 16).view(np.float32)


def operands(element, count, seed=0):
    """Three vectors of f64 that `element` holds. With a count of 65536, the first has every value of a half."""
    random = np.random.default_rng(seed)
    part = count // 4
    with np.errstate(all="ignore"):
        if element == "f32":
            a = np.concatenate(
                [
                    random.integers(0, 2**32, part, np.uint32).view(np.float32),
                    random.uniform(-110, 110, part),
                    random.uniform(-11, 11, part),
                    random.uniform(-2, 2, part),
                ]
            )
        else:
            a = random.permutation(every_value(element))[:count]
        a = rounded(a.astype(float), element)
        # Beside unrelated numbers, b has exponents whose powers are in range, and divisors with subnormal quotients.
        choices = [
            random.permutation(a),
            random.uniform(-150, 128, count) / np.log2(abs(a)),
            random.integers(-9, 10, count),
            a * 2.0 ** -FORMATS[element][1] * random.uniform(0.5, 99, count),
        ]
        b = rounded(np.choose(random.integers(0, 4, count), choices), element)
        # And c cancels the product, or is far below it and so only breaks ties.
        choices = [random.permutation(a), -a * b, a * b * random.choice([-1, 1], count) * 2.0**-30]
        c = rounded(np.choose(random.integers(0, 3, count), choices), element)
    edges = rounded(np.array([*EDGES, *(-float(each) for each in EDGES), np.nan]), element)
    left, right = (each.ravel() for each in np.meshgrid(edges, edges))
    return [np.concatenate(pair) for pair in ((a, left), (b, right), (c, random.permutation(left)))]


def program(element, count):
    """A file with one result for each function."""
    lines = [f"%y{number} = {each.text} : T" for number, each in enumerate(FUNCTIONS.values())]
    returned = ", ".join(f"%y{number}" for number in range(len(lines)))
    text = function("%a: T, %b: T, %c: T", ", ".join("T" * len(lines)), lines, returned)
    return text.replace("T", f"tensor<{count}x{element}>")


def worst_errors(element, inputs, results, is_hopper):
    """For each function: its name, its largest error, the bound, and the operands that gave it."""
    for (name, each), got in zip(FUNCTIONS.items(), results, strict=True):
        with np.errstate(all="ignore"):
            wanted = each.reference(*inputs)
            bound = max(each.ulp, each.ulp_on_hopper if is_hopper else 0)
            if bound == 0.5:
                wanted, bound = rounded(wanted, element), 0
            elif element != "f32":
                bound = 0.5 + bound * 2.0 ** (FORMATS[element][0] - 24)
            distances = errors(got, wanted, element)
        worst = distances.argmax()
        yield name, distances[worst], bound, [float(values[worst]) for values in inputs]


def exact_powers():
    """Pairs of x and y for which f32 holds x to the power y."""
    pairs = [(x, y) for x in range(-40, 41) for y in range(25) if abs(x) ** y < 2**24]
    pairs += [(2, y) for y in range(-149, 128)] + [(x * x, 0.5) for x in range(1, 4096, 7)]
    pairs += [(x**4, y / 4) for x in range(2, 28) for y in (1, 3, 5)] + [(0.25, -y) for y in range(60)]
    return np.array(pairs, float).T
