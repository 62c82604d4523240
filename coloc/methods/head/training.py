"""Fit a head to boxes. The shipped head and a user's are trained by the same loss and the same loop."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional
from tqdm import tqdm

from coloc.backbones import devices
from coloc.backbones.cache import Features
from coloc.boxes import within
from coloc.methods.head.network import Head, geometry
from coloc.parallel import threads

OWNERS = 10  # patches that answer for a box. With more, objectness is smoother and neighbours merge
BOX_WEIGHT = 6  # of the boxes' loss against that of objectness
BYSTANDERS = 0.5  # the weight of a box's other patches, which learn its edges but not its objectness
LEAST_TARGET = 0.2  # of an owner's objectness, which is otherwise its box's overlap
SEEN, GLIMPSED = 0.3, 0.1  # the share of a box that a view must show for it to be taught, and to be ignored
DECAY, MOMENTUM, WARMING, LONGEST_STEP = 0.05, 0.95, 0.05, 5


class Example(NamedTuple):
    """One view to learn from. Features are held in eight bits, since there may be thousands."""

    tokens: np.ndarray
    step: np.ndarray
    affinity: np.ndarray  # as the fourth root
    boxes: np.ndarray  # (k, 5): fractions, then 1 for an object or 0 for something that is neither right nor wrong
    complete: bool = True  # whether all else is background

    @classmethod
    def of(cls, features: Features, boxes: np.ndarray, complete: bool = True) -> Example:
        tokens, affinity = (torch.tensor(features[key]).float() for key in ("tokens", "affinity"))
        step = tokens.abs().amax((0, 1)) / 127 + 1e-9
        packed = (tokens / step).round().char(), step, (255 * affinity.sqrt().sqrt()).round().byte()
        return cls(packed[0].numpy(), packed[1].numpy(), packed[2].numpy(), boxes.astype(np.float32), complete)


def shown(known: np.ndarray, window: np.ndarray) -> np.ndarray:
    """What a window shows of an image's boxes (k, 5), as an `Example` has them."""
    moved, share = within(known[:, :4], window)
    return np.c_[moved, known[:, 4] * (share > SEEN)][share > GLIMPSED]


def overlaps(a: torch.Tensor, b: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """IoU and generalized IoU of boxes (..., 4); they broadcast."""

    def area(low: torch.Tensor, high: torch.Tensor) -> torch.Tensor:
        sides = (high - low).clamp(0)
        return sides[..., 0] * sides[..., 1]

    (a0, a1), (b0, b1) = a.chunk(2, -1), b.chunk(2, -1)
    shared, hull = area(a0.maximum(b0), a1.minimum(b1)), area(a0.minimum(b0), a1.maximum(b1)) + 1e-6
    union = area(a0, a1) + area(b0, b1) - shared + 1e-6
    return shared / union, shared / union - (hull - union) / hull


@torch.no_grad()
def assign(
    logits: torch.Tensor, boxes: torch.Tensor, centres: torch.Tensor, truth: torch.Tensor
) -> tuple[torch.Tensor, ...]:
    """Each true box (b, k, 5) is owned by the patches inside it that already do best, as in TOOD (Feng et al. 2021).

    For each patch: its true box's index, its target objectness, the weight of its box, and whether to ignore it.
    """
    true, real = truth[..., :4], truth[..., 4:] > 0
    middle, half = (true[..., :2] + true[..., 2:]) / 2, ((true[..., 2:] - true[..., :2]) / 2).clamp(0.55)
    inside = ((centres - middle[:, :, None]).abs() < half[:, :, None]).all(-1) & real
    iou = overlaps(boxes[:, None], true[:, :, None])[0]
    merit = (logits.sigmoid()[:, None].sqrt() * (iou + 0.02) ** 3 + 1e-12) * inside
    taken = torch.zeros_like(inside).scatter_(2, merit.topk(min(OWNERS, len(centres)), 2).indices, True) & inside
    owner, owns = ((iou + 0.01) * taken).argmax(1), taken.any(1)
    own = functional.one_hot(owner, true.shape[1]).mT.bool() & taken
    merit = merit * own / ((merit * own).amax(2, True) + 1e-20)
    target = (merit * (iou * own).amax(2, True).clamp(LEAST_TARGET)).amax(1)

    closeness, closest = (iou * inside).max(1)
    bystands, owner = (closeness > 0.3) & ~owns, torch.where(owns, owner, closest)
    crowd = torch.zeros(true.shape[:2]).scatter_add_(1, owner, bystands.float()).gather(1, owner)
    weight = target + BYSTANDERS * bystands * closeness * OWNERS / crowd.clamp(OWNERS)
    return owner, target, weight, ((iou > 0.5) & ~real).any(1) & ~owns


def loss(head: Head, batch: Sequence[Example], dropout: float, rng: np.random.Generator) -> tuple[torch.Tensor, float]:
    """Summed over some examples that share a grid; and the sum of the targets, which it is to be divided by."""
    tokens, step, affinity = (
        torch.from_numpy(np.stack(column)) for column in zip(*(one[:3] for one in batch), strict=True)
    )
    step = step * torch.from_numpy(rng.random(step.shape) >= dropout) / (1 - dropout)
    logits, boxes = head(tokens * step[:, None, None], (affinity / 255).square_().square_())
    place = geometry(*tokens.shape[1:3])
    truth = [torch.from_numpy(one.boxes) for one in batch] + [torch.zeros(1, 5)]
    padded = torch.nn.utils.rnn.pad_sequence(truth, True)[:-1] * torch.tensor([*place.grid[::-1] * 2, 1])
    owner, target, weight, ignored = assign(logits, boxes, place.centres, padded)
    known = torch.tensor([one.complete for one in batch])[:, None] | (weight > 0)
    wrong = functional.binary_cross_entropy_with_logits(logits, target, (known & ~ignored).float(), reduction="sum")
    used = weight > 0
    loose = 1 - overlaps(boxes[used], padded[..., :4].gather(1, owner[..., None].expand(-1, -1, 4))[used])[1]
    return wrong + BOX_WEIGHT * loose @ weight[used], float(target.sum())


def _orthogonal(matrix: torch.Tensor) -> torch.Tensor:
    """With its singular values brought near 1, by the Newton-Schulz steps of Muon (Jordan et al. 2024)."""
    tall = len(matrix) > matrix.shape[1]
    x = (matrix.T if tall else matrix) / (matrix.norm() + 1e-7)
    with devices.bfloat16():
        for _ in range(5):
            gram = x @ x.T
            x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return (x.T if tall else x).float()


class Optimizer:
    """Muon for the hidden matrices and Adam for the rest. Importing torch's own takes longer than a user's training."""

    def __init__(self, head: Head) -> None:
        self.parameters, self.steps = list(head.parameters()), 0
        self.means, self.squares = ([torch.zeros_like(p) for p in self.parameters] for _ in range(2))

    @torch.no_grad()
    def step(self, gradients: Sequence[torch.Tensor], rate: float, pool: Executor, shards: int) -> None:
        self.steps += 1
        scale = min(1.0, LONGEST_STEP / (float(torch.stack([g.norm() for g in gradients]).norm()) + 1e-9))

        @torch.no_grad()
        def update(parameter: torch.Tensor, mean: torch.Tensor, square: torch.Tensor, gradient: torch.Tensor) -> None:
            gradient = gradient * scale
            if parameter.ndim == 2 and min(parameter.shape) > 16:
                change = _orthogonal(gradient.lerp(mean.lerp_(gradient, 1 - MOMENTUM), MOMENTUM))
                change *= 0.2 * max(parameter.shape) ** 0.5  # as large as Adam's usually are
            else:
                size = (square.lerp_(gradient**2, 0.001) / (1 - 0.999**self.steps)).sqrt() + 1e-8
                change = mean.lerp_(gradient, 0.1) / (1 - 0.9**self.steps) / size
            parameter -= rate * (change + DECAY * parameter)

        def share(first: int) -> None:
            for k in range(first, len(gradients), shards):
                update(self.parameters[k], self.means[k], self.squares[k], gradients[k])

        list(pool.map(share, range(shards)))


def _batches(examples: Sequence[Example], size: int, rng: np.random.Generator) -> Iterator[list[Example]]:
    """One pass over the examples, in batches that share a grid."""
    by_grid: dict[tuple[int, ...], list[Example]] = {}
    for i in rng.permutation(len(examples)):
        by_grid.setdefault(examples[i].tokens.shape, []).append(examples[i])
    batches = [some[first : first + size] for some in by_grid.values() for first in range(0, len(some), size)]
    batches = [batch for batch in batches if len(batch) >= size / 4] or batches
    yield from (batches[i] for i in rng.permutation(len(batches)))


class Schedule(NamedTuple):
    steps: int
    batch: int
    rate: float
    dropout: float  # of the tokens' channels
    shards: int = 2  # of a batch, which run side by side. It is fixed, so that the result is the same on any cores


def train(start: Head, examples: Sequence[Example], schedule: Schedule, progress: bool = False) -> Head:
    """A copy of `start`, trained. The rate rises at first, and then falls to nothing."""
    head, rng, plan = deepcopy(start), np.random.default_rng(0), list[list[Example]]()
    while len(plan) < schedule.steps:
        plan += _batches(examples, schedule.batch, rng)
    optimizer = Optimizer(head)

    def gradients(shard: list[Example], own: np.random.Generator) -> tuple[Sequence[torch.Tensor], float]:
        devices.one_thread()
        total, count = loss(head, shard, schedule.dropout, own)
        return torch.autograd.grad(total, optimizer.parameters), count

    bar = tqdm(
        plan[: schedule.steps], "learning", unit="step", disable=None if progress else True, delay=1, leave=False
    )
    with threads(schedule.shards) as pool:
        for step, batch in enumerate(bar):
            shards = [batch[first :: schedule.shards] for first in range(min(schedule.shards, len(batch)))]
            parts, counts = zip(*pool.map(gradients, shards, rng.spawn(len(shards))), strict=True)
            rate = schedule.rate * min((step + 1) / (WARMING * schedule.steps), 1 - step / schedule.steps)
            optimizer.step(
                [sum(some) / max(sum(counts), 1) for some in zip(*parts, strict=True)],  # type: ignore[misc]
                rate,
                pool,
                schedule.shards,
            )
    return Head.of(head.arrays())  # rounded as it will be stored
