"""Learning a stage's context network with PyTorch, and exporting it as the engine's bytes."""

import math
from typing import Any

import numpy as np
import torch
from rich.progress import track
from torch import nn
from torch.nn import functional

from firstpose._cascade.context import (
    CLOSE_HEAD,
    FACE_HEAD,
    MOST_POINT_UNIT,
    MOST_SUMMARY_UNIT,
    N_HEADS,
    N_POINT_UNITS,
    Context,
)
from firstpose._cascade.features import N_FEATURES
from firstpose._compiling.simd import LANES
from firstpose._geometry.view import LEVER_MM

from .forests import from_bytes, in_bytes
from .samples import Samples

# The engine's whole numbers for a value of 1 here.
_FEATURE_SCALE, _POINT_UNIT_SCALE, _SUMMARY_SCALE = 24.0, 64.0, 24.0
_BATCH = 512
_CLOSE_DEG = 12.0
_STEP_HEADS = slice(2, N_HEADS)


class _Layer(nn.Module):
    """Several independent linear maps, each of its own inputs and of the view.

    The engine's values are these times `scales`, which are those of the inputs and of the outputs.
    """

    def __init__(
        self, n_maps: int, n_inputs: int, n_outputs: int, scales: tuple[float, float], gain: float = 1
    ) -> None:
        super().__init__()
        self.weights = nn.Parameter(gain * torch.randn(n_maps, n_inputs, n_outputs) / math.sqrt(n_inputs))
        self.biases = nn.Parameter(torch.zeros(n_maps, 3, n_outputs))
        self.input_scale, self.output_scale = scales
        self.rounding = 0.0 if self.output_scale == 1 else 0.5  # the engine truncates scaled values

    def forward(self, inputs: Any, view_terms: Any) -> Any:
        return torch.baddbmm(view_terms @ self.biases, inputs, self.weights)

    def exported(self) -> Context:
        """Its arrays for the engine, without the axis of stages."""
        slopes = _by_group(self.weights).flatten(0, 1).numpy() * np.float32(self.output_scale / self.input_scale)
        weights, scales = in_bytes(slopes, 127)
        biases = _by_group(self.biases).flatten(0, 1).numpy() * np.float32(self.output_scale)
        biases[:, 0] += self.rounding
        return Context(weights.ravel(), scales, biases)

    def take_from(self, arrays: Context) -> Context:
        """The inverse of `exported`, from the start of the arrays. It returns the rest of them."""
        weights, biases = _by_group(self.weights), _by_group(self.biases)
        n_weights, n_groups = weights.numel(), weights.shape[0] * weights.shape[1]
        slopes = from_bytes(arrays.weights[:n_weights], arrays.scales[:n_groups])
        weights.copy_(torch.from_numpy(slopes * self.input_scale / self.output_scale).view(weights.shape))
        own_biases = arrays.biases[:n_groups] - np.array([[self.rounding], [0], [0]])
        biases.copy_(torch.from_numpy(own_biases / self.output_scale).view(biases.shape))
        return Context(arrays.weights[n_weights:], arrays.scales[n_groups:], arrays.biases[n_groups:])


def _by_group(parameter: Any) -> Any:
    """A view of (maps, rows, outputs) as (maps, groups, rows, 8)."""
    return parameter.detach().unflatten(2, (-1, LANES)).transpose(1, 2)


class _Network(nn.Module):
    def __init__(self, n_points: int, start: Context | None) -> None:
        super().__init__()
        self.points = _Layer(n_points, N_FEATURES, N_POINT_UNITS, (_FEATURE_SCALE, _POINT_UNIT_SCALE))
        self.summary = _Layer(1, n_points * N_POINT_UNITS, N_FEATURES, (_POINT_UNIT_SCALE, _SUMMARY_SCALE))
        self.heads = _Layer(1, N_FEATURES, N_HEADS + n_points, (_SUMMARY_SCALE, 1), gain=0.1)
        if start is not None:
            rest = Context(*(field[-1] for field in start))
            for layer in self.children():
                rest = layer.take_from(rest)

    def forward(self, features: Any, views_rad: Any) -> Any:
        """`features` is (points, samples, features)."""
        view_terms = functional.pad(views_rad, (1, 0), value=1.0)
        point_units = self.points(features, view_terms).clamp(0, MOST_POINT_UNIT / _POINT_UNIT_SCALE)
        summary = self.summary(point_units.transpose(0, 1).flatten(1)[None], view_terms)
        return self.heads(summary.clamp(0, MOST_SUMMARY_UNIT / _SUMMARY_SCALE), view_terms)[0]

    def exported(self) -> Context:
        layers = [layer.exported() for layer in self.children()]
        return Context(*(np.concatenate(parts)[None] for parts in zip(*layers, strict=True)))


def learn_context(
    label: str, rng: np.random.Generator, samples: Samples, n_epochs: int, start: Context | None = None
) -> Context:
    """The network of one stage. It goes on from the last stage of `start`, whose features are much the same."""
    torch.manual_seed(int(rng.integers(2**31)))
    n_samples, n_points = samples.hidden_shares.shape
    network = _Network(n_points, start)
    n_steps = n_epochs * math.ceil(n_samples / _BATCH)
    weights = [layer.weights for layer in network.children()]
    biases = [layer.biases for layer in network.children()]
    optimiser = torch.optim.AdamW(
        [{"params": weights, "weight_decay": 0.1}, {"params": biases, "weight_decay": 0.0}], lr=0.004, fused=True
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / 100, 1 - step / max(n_steps, 1))
    )
    features = torch.from_numpy(samples.features.swapaxes(0, 1)[:n_points])
    steps_mm = torch.from_numpy(samples.steps).float()
    usual_step_mm = float(steps_mm[samples.step_weights > 0].norm(dim=1).median())
    for _ in track(range(n_steps), f"{label}: context"):
        # Samples lie in random order, so a run of them is a fair batch, and far quicker to fetch.
        first = int(rng.integers(max(1, n_samples - _BATCH)))
        batch = slice(first, first + _BATCH)
        outputs = network(
            features[:, batch].float().mul_(1 / _FEATURE_SCALE), torch.from_numpy(samples.views_rad[batch]).float()
        )
        optimiser.zero_grad()
        _loss(outputs, Samples(*(field[batch] for field in samples)), usual_step_mm).backward()
        optimiser.step()
        schedule.step()
    return network.exported()


def _loss(outputs: Any, batch: Samples, usual_step_mm: float) -> Any:
    is_face, step_weights = torch.from_numpy(batch.is_face).float(), torch.from_numpy(batch.step_weights).float()
    is_posed = (step_weights > 0).float()
    misses = outputs[:, _STEP_HEADS] - torch.from_numpy(batch.steps).float() / usual_step_mm
    turn_misses, shift_misses = misses[:, :3].norm(dim=1), misses[:, 3:].norm(dim=1)
    is_close = (turn_misses.detach() * usual_step_mm < math.radians(_CLOSE_DEG) * LEVER_MM).float()
    hidden, true_hidden = outputs[:, N_HEADS:], torch.from_numpy(batch.hidden_shares).float()
    # The engine clamps a share, so overshooting a plain 0 or 1 is no error.
    is_beyond = ((hidden < 0) & (true_hidden == 0)) | ((hidden > 1) & (true_hidden == 1))
    hidden_misses = (hidden - true_hidden).masked_fill(is_beyond, 0).square().mean(1)
    surprise = functional.binary_cross_entropy_with_logits
    return (
        step_weights * (2 * turn_misses + 1.2 * shift_misses)
        + 1.0 * surprise(outputs[:, FACE_HEAD], is_face, reduction="none")
        + is_posed * (0.7 * surprise(outputs[:, CLOSE_HEAD], is_close, reduction="none") + 6 * hidden_misses)
    ).mean()
