"""Draws docs/headline.svg from the tables of docs/hopper.md and docs/cpu.md. It needs matplotlib."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parents[2] / "docs"
# Each line of the plot, with how the rows of Hopper's table that it gathers begin.
GROUPS = {
    "Attention and decoding": ("Attention", "The same, causal", "Decoding"),
    "Linear layers": ("`linear`", "Gated", "Exact f32"),
    "Quantised linear layers": ("8-bit",),
    "Convolutions": ("3×3", "Depthwise"),
    "Norms and softmax": ("RMSNorm", "LayerNorm", "Softmax"),
    "Other streaming kernels": ("Sums", "Transpose", "RoPE"),
}


def rows_of(page, heading):
    """Each row's first cell, with the numbers in its last."""
    table = heading + (DOCS / page).read_text().split(heading, 1)[1].split("\n\n", 1)[0]
    cells = [line.strip("| ").split(" | ") for line in table.splitlines()[2:]]
    return [(row[0], [float(number) for number in re.findall(r"\d+\.\d+", row[-1])]) for row in cells]


def main():
    lines = {f"H100: {name}": [] for name in GROUPS}
    for kernel, speeds in rows_of("hopper.md", "| Kernel | Shapes | Peer | Speeds |"):
        (name,) = (name for name, starts in GROUPS.items() if kernel.startswith(starts))
        lines[f"H100: {name}"] += speeds
    layers = rows_of("cpu.md", "| M×N×K | 1 thread")
    lines["Two x86 cores: f32 linear layers"] = [speeds[0] for shape, speeds in layers if "mean" not in shape]

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "pantile"})
    figure, axes = plt.subplots(figsize=(8, 2.9), layout="constrained")
    axes.axvline(1, color="0.4", linewidth=1)
    for position, (name, speeds) in enumerate(lines.items()):
        axes.scatter(speeds, [position] * len(speeds), alpha=0.55, color="#228833" if "x86" in name else "#4477aa")
    axes.set_yticks(range(len(lines)), lines)
    axes.set(
        xlim=(0, 2), ylim=(len(lines) - 0.5, -0.5), xlabel="Speed relative to the best peer; above 1, pantile is faster"
    )
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "headline.svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None})


if __name__ == "__main__":
    main()
