"""MEWC's embedding: a linear layer over frozen RoI features, trained with the triplet loss (Eq. 1, 2)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from coloc import boxes
from coloc.errors import ColocError

BACKGROUND = ""
WIDTH, STEPS, BATCH, RATE = 128, 200, 256, 3e-4


def examples(candidates: np.ndarray, truth: np.ndarray, names: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """One image's training boxes and their categories: the true ones, and the candidates that are clear.

    A candidate that overlaps no object is `BACKGROUND`, and serves as a negative only.
    """
    overlaps = np.c_[boxes.iou(candidates[:, None], truth), np.full(len(candidates), 0.3)]
    nearest = overlaps.argmax(1)
    clear = (nearest == len(truth)) | (overlaps.max(1) > 0.5)
    return np.r_[truth, candidates[clear]], [*names, *([*names, BACKGROUND][i] for i in nearest[clear])]


def loss(embedded: torch.Tensor, category: torch.Tensor, margin: float) -> torch.Tensor:
    """The mean of max(0, margin + s(r, n) - s(r, p)) over a batch's triplets. Category 0 is background."""
    unit = functional.normalize(embedded)
    similarity, same = unit @ unit.T, (category[:, None] == category) & (category > 0)
    reference, positive = (same & ~torch.eye(len(same), dtype=torch.bool)).nonzero().T
    hinge = functional.relu(margin + similarity[reference] - similarity[reference, positive, None])
    return (hinge * ~same[reference]).sum() / (~same[reference]).sum().clamp_min(1)


def train(features: np.ndarray, names: Sequence[str], margin: float) -> np.ndarray:
    """Return the (d, 128) layer for unit features (n, d).

    It starts as their principal axes, which keep their cosines, so training is a fine-tuning.
    """
    category = torch.from_numpy(np.unique([BACKGROUND, *names], return_inverse=True)[1][1:])
    if category.max() < 1:
        raise ColocError("the training set has no labelled box")
    x = torch.from_numpy(features.astype(np.float32))
    layer = torch.linalg.eigh(x.T @ x)[1][:, -WIDTH:].contiguous().requires_grad_()
    chance = torch.bincount(category)[category] ** -0.5  # rare categories get more than their share
    chance[category == 0] *= chance[category > 0].sum() / chance[category == 0].sum() / 2
    optimizer, generator = torch.optim.Adam([layer], RATE), torch.Generator().manual_seed(0)
    for _ in range(STEPS):
        batch = torch.multinomial(chance, min(BATCH, len(x) // 4 + 2), generator=generator)
        optimizer.zero_grad()
        loss(x[batch] @ layer, category[batch], margin).backward()
        optimizer.step()
    return layer.detach().half().numpy()
