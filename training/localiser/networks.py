"""Learning the localiser's small networks with PyTorch, and exporting them as the engine's layers."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from rich.progress import track
from torch import nn
from torch.nn import functional

from firstpose._compiling.tiles import CHANNELS
from firstpose._locating.layers import MOST_BYTE_ACTIVATION, Layer

LayerShape = tuple[int, int, int, int]  # size, stride, padding, outputs


def _fast_arithmetic() -> Any:
    """bfloat16, where the processor has it. Elsewhere it would be far slower than float32."""
    return torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported())


class _Network(nn.Module):
    def __init__(self, shapes: Sequence[LayerShape], zero_sum: bool, n_bytes: int) -> None:
        """`n_bytes` is that of every layer but the first."""
        super().__init__()
        self.shapes, self.zero_sum, self.n_bytes = shapes, zero_sum, n_bytes
        self.start: Sequence[Layer] = ()  # taken over on the first batch, whose statistics that needs
        widths = [1] + [shape[3] for shape in shapes]
        fans = [shape[0] ** 2 * n_inputs for shape, n_inputs in zip(shapes, widths, strict=False)]
        self.matrices = nn.ParameterList(
            torch.randn(n, fan) / fan**0.5 for n, fan in zip(widths[1:], fans, strict=True)
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(n, momentum=0.02) for n in widths[1:])
        self.head = nn.Conv2d(widths[-1], CHANNELS, 1)
        nn.init.zeros_(self.head.weight)

    def filters(self, index: int) -> Any:
        matrix, size = self.matrices[index], self.shapes[index][0]
        if index == 0 and self.zero_sum:
            matrix = matrix - matrix.mean(1, keepdim=True)
        return matrix.view(len(matrix), size, size, -1).permute(0, 3, 1, 2)

    def forward(self, images: Any) -> Any:
        x = functional.pad(images[:, None], (1, 1, 1, 1), "replicate")
        ceiling = MOST_BYTE_ACTIVATION if self.n_bytes == 1 else math.inf
        for index in range(len(self.shapes)):
            if self.start:
                self._take_over(index, x.float())
            with _fast_arithmetic():
                x = self.norms[index](self._convolved(index, x).contiguous(memory_format=torch.channels_last))
            x = functional.hardtanh(x, 0, ceiling)
        self.start = ()
        return self.head(x.float()).permute(0, 2, 3, 1)

    def _convolved(self, index: int, x: Any) -> Any:
        size, stride, padding, _ = self.shapes[index]
        if index and not padding and x.shape[2:] == (size, size):  # for a single window, this is thrice as fast
            return functional.linear(x.permute(0, 2, 3, 1).flatten(1), self.matrices[index])[..., None, None]
        return functional.conv2d(x, self.filters(index), None, stride, padding if index else 0)

    @torch.no_grad()
    def _take_over(self, index: int, inputs: Any) -> None:
        """Make this layer compute what the exported one did, by undoing its normalisation."""
        (weights, biases, stride, padding, _), norm = self.start[index], self.norms[index]
        matrix = torch.from_numpy(weights).permute(3, 0, 1, 2).flatten(1)
        lengths = matrix.norm(dim=1) + 1e-9
        self.matrices[index].copy_(matrix / lengths[:, None])
        outputs = functional.conv2d(inputs, self.filters(index), None, stride, padding if index else 0)
        norm.running_mean.copy_(outputs.mean((0, 2, 3)))
        norm.running_var.copy_(outputs.var((0, 2, 3)))
        norm.weight.copy_(lengths * (norm.running_var + norm.eps).sqrt())
        norm.bias.copy_(lengths * norm.running_mean + torch.from_numpy(biases))
        self.head.weight.copy_(torch.from_numpy(self.start[-1].weights).permute(3, 2, 0, 1))
        self.head.bias.copy_(torch.from_numpy(self.start[-1].biases))

    @torch.no_grad()
    def layers(self) -> list[Layer]:
        layers = []
        for index, ((_, stride, padding, _), norm) in enumerate(zip(self.shapes, self.norms, strict=True)):
            gain = norm.weight / (norm.running_var + norm.eps).sqrt()
            weights, biases = self.filters(index).permute(2, 3, 1, 0) * gain, norm.bias - norm.running_mean * gain
            layers.append(Layer(weights.numpy(), biases.numpy(), stride, padding, self.n_bytes if index else 2))
        head_weights = self.head.weight.permute(2, 3, 1, 0).numpy()
        return [*layers, Layer(head_weights, self.head.bias.detach().numpy(), 1, 0, self.n_bytes)]


def learn_network(
    label: str,
    shapes: Sequence[LayerShape],
    n_steps: int,
    seed: tuple[int, ...],
    batch_loss: Callable[[np.random.Generator, Any], Any],
    start: Sequence[Layer] = (),
    zero_sum: bool = False,
) -> list[Layer]:
    """Minimise `batch_loss`, which draws a batch and runs the network on it.

    A 1x1 output layer follows `shapes`. A network that starts from another's layers takes their shapes instead.
    """
    # Once glibc has freed a block this large it keeps smaller ones, which saves a third of each step in page faults.
    np.empty(30 * 2**20, np.uint8)
    rng = np.random.default_rng(seed)
    torch.manual_seed(int(rng.integers(2**31)))
    if start:
        shapes = [(len(layer.weights), layer.stride, layer.padding, len(layer.biases)) for layer in start[:-1]]
    network = _Network(shapes, zero_sum, start[-1].n_bytes if start else 1)
    network.start = start
    optimisers = [
        torch.optim.SGD(network.matrices, lr=0.008, weight_decay=0.03),
        torch.optim.AdamW([*network.norms.parameters(), *network.head.parameters()], lr=0.006, weight_decay=0.0),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / 50, 1, 1.4 * (1 - step / n_steps)))
        for optimiser in optimisers
    ]
    momenta = [torch.zeros_like(matrix) for matrix in network.matrices]
    for _ in track(range(n_steps), label):
        network.zero_grad()
        batch_loss(rng, network).backward()
        for matrix, momentum in zip(network.matrices, momenta, strict=True):
            matrix.grad = _orthogonalised(matrix.grad.lerp(momentum.lerp_(matrix.grad, 0.1), 0.9))
        for stepper in (*optimisers, *schedules):
            stepper.step()
    return network.layers()


@_fast_arithmetic()
def _orthogonalised(update: Any) -> Any:
    """The update with its singular values near 1, as in the Muon optimiser.

    PyTorch's own Muon always works in bfloat16, which on most CPUs takes longer than the whole gradient.
    """
    update = update / (update.norm() + 1e-9)
    for _ in range(4):
        gram = update @ update.T
        update = torch.addmm(update, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), update, beta=3.4445)
    return update.float()
