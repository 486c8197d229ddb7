"""The back end of `torch.compile(model, backend="pantile")`.

A graph of ATen operations is cut into runs. torch-mlir lowers each run to linalg, and the importer compiles that. A run
that either of them refuses is halved and tried again, until the operation at fault is alone and left to PyTorch.
"""

import itertools
import logging
import operator
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.proxy_tensor import make_fx

from ._compile import compile
from ._errors import Error
from ._tensors import DTYPE_NAMES, element_named

try:
    from torch_mlir.extras.fx_decomp_util import get_decomposition_table
    from torch_mlir.fx import stateless_fx_import
except ImportError as missing:
    raise Error(f"the back end of torch.compile needs the package torch-mlir: {missing}") from None

log = logging.getLogger("pantile")
TARGETS = {"cpu": "cpu", "cuda": "nv-sm90"}
# A kernel reads zero for an index that is out of range, where PyTorch raises an error.
INDEXING = ("embedding", "index", "gather", "scatter", "take", "nll_loss")


def family(node: Node) -> list[Node]:
    """An operation with several results stays with the nodes that pick them out."""
    return [node, *(user for user in node.users if user.target is operator.getitem)]


def obstacle(node: Node) -> str | None:
    """Why an operation is not even tried."""
    target: Any = node.target
    if getattr(target, "namespace", None) not in ("aten", "prims"):
        return "it is not an operation of ATen"
    if torch.Tag.nondeterministic_seeded in target.tags:
        return "it draws random numbers"
    if any(word in target.name() for word in INDEXING):
        return "it checks its indices"
    values = [each.meta.get("val") for each in [*node.all_input_nodes, *(family(node)[1:] or [node])]]
    tensors = [each for each in values if isinstance(each, torch.Tensor) and each.layout == torch.strided]
    if len(tensors) != len(values) or not all(type(size) is int for each in tensors for size in each.shape):
        return "it has a value that is no tensor of a known shape"
    for tensor in tensors:
        if element_named(tensor.dtype) not in DTYPE_NAMES:
            return f"it has a tensor of {tensor.dtype}"
        if tensor.device.type not in TARGETS or tensor.device != tensors[0].device:
            return f"it has a tensor on {tensor.device}"
        if tensor.numel() == 0:
            return "it has an empty tensor"
    return None


def compile_run(nodes: list[Node], inputs: list[Node], outputs: list[Node]) -> Callable[..., list[torch.Tensor]]:
    graph = Graph()
    copies = {each: graph.placeholder(each.name) for each in inputs}
    for each in inputs:
        copies[each].meta["val"] = each.meta["val"]
    for each in nodes:
        copies[each] = graph.node_copy(each, copies.__getitem__)
    graph.output(tuple(copies[each] for each in outputs))
    try:
        text = str(stateless_fx_import(GraphModule(torch.nn.Module(), graph), output_type="linalg-on-tensors"))
    except Exception as problem:
        log.debug("torch-mlir: %s", problem)
        raise Error("torch-mlir cannot lower it") from None

    results = [each.meta["val"] for each in outputs]
    layouts = [(tuple(each.shape), each.stride(), each.dtype, each.device, each.is_contiguous()) for each in results]
    with tempfile.TemporaryDirectory(prefix="pantile-") as scratch:
        file = Path(scratch, "graph.mlir")
        file.write_text(text)
        try:
            kernel = compile(file, target=TARGETS[results[0].device.type])
        except Error as problem:
            raise Error(str(problem).replace(f"{scratch}/", "").partition("\n")[0]) from None

    def pantile_kernel(*tensors: torch.Tensor) -> list[torch.Tensor]:
        made = [torch.empty(shape, dtype=dtype, device=device) for shape, _, dtype, device, _ in layouts]
        kernel(*(each.contiguous() for each in tensors), out=tuple(made))
        # What follows was traced with these strides, and may take views that count on them.
        for position, (shape, strides, _, _, is_dense) in enumerate(layouts):
            if not is_dense and 0 not in strides:
                made[position] = made[position].new_empty_strided(shape, strides).copy_(made[position])
        return made

    return pantile_kernel


def replace_run(run: Sequence[Node], left: dict[Node, str]) -> int:
    """Replaces neighbouring operations by kernels, and returns how many. It adds the rest to `left`."""
    nodes = [each for node in run for each in family(node)]
    inside = set(nodes)
    inputs = list(dict.fromkeys(each for node in nodes for each in node.all_input_nodes if each not in inside))
    outputs = [node for node in nodes if not inside.issuperset(node.users)]
    if not outputs or all(getattr(node.target, "is_view", False) for node in run):
        return 0
    try:
        function = compile_run(nodes, inputs, outputs)
    except Error as problem:
        if len(run) == 1:
            left[run[0]] = str(problem)
            return 0
        return replace_run(run[: len(run) // 2], left) + replace_run(run[len(run) // 2 :], left)
    graph = run[0].graph
    with graph.inserting_before(run[0]):
        call = graph.call_function(function, tuple(inputs))
        for position, output in enumerate(outputs):
            picked = graph.call_function(operator.getitem, (call, position))
            output.replace_all_uses_with(picked, propagate_meta=True)
    for node in reversed(nodes):
        graph.erase_node(node)
    return len(run)


def specialise(module: GraphModule, values: Sequence[Any]) -> GraphModule:
    """Compiles a graph for the shapes of these arguments."""
    fixed: GraphModule = make_fx(module, tracing_mode="fake")(*values)
    fixed.graph.eliminate_dead_code()
    # Constants go first, so that they cut no run in two.
    first = next(node for node in fixed.graph.nodes if node.op not in ("placeholder", "get_attr"))
    for constant in fixed.graph.find_nodes(op="get_attr"):
        first.prepend(constant)
    operations = [
        node for node in fixed.graph.nodes if node.op == "call_function" and node.target is not operator.getitem
    ]
    left = {node: cause for node in operations if (cause := obstacle(node))}

    def device_of(node: Node) -> object:
        return None if node in left else family(node)[-1].meta["val"].device

    runs = [list(run) for device, run in itertools.groupby(operations, device_of) if device is not None]
    replaced = sum(replace_run(run, left) for run in runs)
    fixed.recompile()
    causes = Counter((str(node.target), cause) for node, cause in left.items())
    log.log(
        logging.WARNING if left else logging.INFO,
        "pantile compiled %d of a graph's %d operations%s",
        replaced,
        len(operations),
        "".join(f"\n  left to PyTorch: {count} of {name}: {cause}" for (name, cause), count in causes.items()),
    )
    return fixed


def compile_graph(module: GraphModule, _examples: Sequence[Any]) -> Callable[[list[Any]], Any]:
    """The graph's sizes may be symbolic, so it is compiled when it is called, once for each set of shapes."""
    versions: dict[object, GraphModule] = {}

    def call(values: list[Any]) -> Any:
        key = tuple((each.shape, each.stride()) if isinstance(each, torch.Tensor) else each for each in values)
        if key not in versions:
            versions[key] = specialise(module, values)
        return versions[key](*values)

    call._boxed_call = True  # type: ignore[attr-defined]
    return call


def var_mean(
    x: torch.Tensor, dim: list[int] | None = None, *, correction: float | None = None, keepdim: bool = False
) -> Any:
    """Every layer norm has one, and torch-mlir would compute it in f64, which no target has."""
    if not x.is_floating_point() or x.numel() == 0:
        return NotImplemented
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    mean = wide.mean(dim, keepdim=True)
    squares = (wide - mean).square().sum(dim, keepdim=keepdim)
    freedom = max(x.numel() // mean.numel() - (1 if correction is None else correction), 0)
    return (squares / freedom).to(x.dtype), mean.reshape(squares.shape).to(x.dtype)


decompositions = get_decomposition_table() | {torch.ops.aten.var_mean.correction: var_mean}
backend = aot_autograd(fw_compiler=compile_graph, decompositions=decompositions)
