"""Times blocks of well-known models on an NVIDIA GPU, as torch-mlir exports them, in turn with torch.compile.

    python3 model_blocks.py export FOLDER [PATTERN]                             # needs torch-mlir
    python3 model_blocks.py time FOLDER [PATTERN] --library libpantile-c.so     # needs a GPU, and pantile on the PATH

The weights are seeded, so an export holds only their names and is small enough to carry to a GPU host. Each contender
is a CUDA graph. The status is 1 if pantile is more than twice as far from the block in f32 as torch.compile is.
"""

import argparse
import copy
import re
import shlex
import statistics
import subprocess
import tempfile
from pathlib import Path

import torch
import torchvision
import transformers
from hopper_kernels import Library, capture, medians
from transformers.models.bert.modeling_bert import BertLayer
from transformers.models.llama.modeling_llama import LlamaDecoderLayer, LlamaRotaryEmbedding

BLOB = re.compile(r'"0x([0-9A-F]{8})([0-9A-F]+)"')  # The alignment, and then the bytes.


class Llama(torch.nn.Module):
    def __init__(self, tokens, **sizes):
        super().__init__()
        config = transformers.LlamaConfig(**sizes, attn_implementation="sdpa")
        self.layer = LlamaDecoderLayer(config, 0)
        cosines, sines = LlamaRotaryEmbedding(config)(torch.empty(0), torch.arange(tokens)[None])
        self.register_buffer("cosines", cosines)
        self.register_buffer("sines", sines)

    def forward(self, x):
        return self.layer(x, position_embeddings=(self.cosines, self.sines))


def bert():
    return BertLayer(transformers.BertConfig(attn_implementation="sdpa")), (16, 512, 768), torch.float16


def llama():
    block = Llama(2048, hidden_size=2048, intermediate_size=8192, num_attention_heads=32, num_key_value_heads=8)
    return block, (1, 2048, 2048), torch.bfloat16


def resnet(stage="layer2"):
    return getattr(torchvision.models.resnet18(), stage), (32, 64, 56, 56), torch.float16


def resnet_unstrided():
    return resnet("layer1")


def seeded(make):
    """The block and its input. No two of its weights are equal, so an export's blobs can be told apart."""
    torch.manual_seed(0)
    block, shape, dtype = make()
    for each in block.state_dict().values():
        if each.ndim == 1:
            each += torch.rand_like(each) / 4
    return block.eval().to(dtype), torch.randn(shape).to(dtype)


def hex_of(tensor):
    return tensor.reshape(-1).view(torch.uint8).numpy().tobytes().hex().upper()


def export(make, path):
    from torch_mlir import fx

    block, x = seeded(make)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        text = str(fx.export_and_import(block, x, output_type="linalg-on-tensors"))
    names = {hex_of(each): name for name, each in block.state_dict().items()}
    path.write_text(BLOB.sub(lambda blob: f'"0x{blob[1]}<{names[blob[2]]}>"' if blob[2] in names else blob[0], text))


def with_weights(path, block):
    weights = block.state_dict()
    return re.sub(r'<([\w.]+)>"', lambda name: hex_of(weights[name[1]]) + '"', path.read_text())


def measure(make, path, library, variants):
    """Returns the speed with each variant's flags, and whether all were right."""
    block, x = seeded(make)
    with tempfile.TemporaryDirectory() as folder:
        source, package = Path(folder) / "block.mlir", Path(folder) / "block.pantile"
        source.write_text(with_weights(path, block))
        launches = {}
        for flags in variants:
            command = ["pantile", "compile", source, "--target", "nv-sm90", "-o", package, *shlex.split(flags)]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            launches[flags] = library.load(package, "")
    block, x = block.cuda(), x.cuda()
    expected = copy.deepcopy(block).float()(x.float())
    peer = torch.compile(block, dynamic=False)
    errors = {"peer": (peer(x) - expected).norm() / expected.norm()}
    graphs = {"peer": capture(peer, [[x]], 8)}
    y = torch.empty(expected.shape, dtype=x.dtype, device="cuda")
    for flags, launch in launches.items():
        launch(x, y.fill_(torch.nan))
        errors[flags] = (y - expected).norm() / expected.norm()
        graphs[flags] = capture(launch, [[x, y]], 8)
    times = medians(graphs, 8)
    for flags in variants:
        print(
            f"{path.stem + ' ' + flags:32}{times[flags]:8.1f} us against {times['peer']:.1f}: "
            f"{times['peer'] / times[flags]:.2f}x, error {errors[flags]:.1e} against {errors['peer']:.1e}",
            flush=True,
        )
    is_right = all(errors[flags] <= 2 * errors["peer"] for flags in variants)
    return [times["peer"] / times[flags] for flags in variants], is_right


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["export", "time"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("pattern", nargs="?", default="^(bert|llama|resnet)$")
    parser.add_argument("--library", type=Path)
    parser.add_argument("--flags", action="append", default=[""], help="also time a compile with these flags")
    options = parser.parse_args()
    blocks = [each for each in (bert, llama, resnet, resnet_unstrided) if re.search(options.pattern, each.__name__)]
    paths = {each: options.folder / f"{each.__name__}.mlir" for each in blocks}
    if options.action == "export":
        options.folder.mkdir(parents=True, exist_ok=True)
        for make, path in paths.items():
            export(make, path)
        return 0
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    print(f"{torch.cuda.get_device_name()} (hardware), PyTorch {torch.__version__}")
    library = Library(options.library)
    speeds, verdicts = zip(*(measure(*each, library, options.flags) for each in paths.items()), strict=True)
    for flags, column in zip(options.flags, zip(*speeds, strict=True), strict=True):
        print(f"geometric mean {flags}: {statistics.geometric_mean(column):.2f}x")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    with torch.no_grad():
        raise SystemExit(main())
