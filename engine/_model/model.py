"""Everything that training learns, as the engine holds it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from firstpose._cascade.descent import Cascade
from firstpose._cascade.shape import ShapeModel
from firstpose._classic.fitter import Classic
from firstpose._geometry.body import Body
from firstpose._locating.layers import Network
from firstpose._search.judge import Judge

Fitter = Cascade | Classic


class Localiser(NamedTuple):
    proposer: Network
    eye_finder: Network


@dataclass(frozen=True, eq=False)
class Model:
    body: Body
    localiser: Localiser | None  # an object's model has none
    fitter: Fitter
    shape: ShapeModel | None  # without it the mesh is rigid
    judge: Judge
    notes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # training's own, such as the images it saw
