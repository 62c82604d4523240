import numpy as np
import pytest
import torch
from scipy.optimize import brentq
from scipy.stats import norm
from torchvision import ops

from coloc import boxes, grids
from coloc.methods import asoc, ddt
from coloc.methods.mewc import Mewc, candidates, triplet


def random_boxes(rng, n, size=100):
    return np.sort(rng.uniform(0, size, (n, 2, 2)), 1).reshape(n, 4)


def blob(box, shape=(60, 80)):
    values = np.zeros(shape)
    values[box[1] : box[3], box[0] : box[2]] = 1
    return values


def test_boxes_against_torchvision():
    rng = np.random.default_rng(0)
    some, scores = torch.from_numpy(random_boxes(rng, 80)), torch.from_numpy(rng.random(80))
    assert np.allclose(boxes.iou(some.numpy()[:, None], some.numpy()), ops.box_iou(some, some))
    assert boxes.suppress(some.numpy(), scores.numpy(), 0.3).tolist() == ops.nms(some, scores, 0.3).tolist()
    assert np.allclose(boxes.coverage(some.numpy() / 100, (7, 9)).mean(1), ops.box_area(some) / 1e4, atol=1e-6)


def test_boxes_around_a_stack_of_masks():
    masks = np.random.default_rng(0).random((40, 7, 9)) < 0.1
    masks[:, 3, 4] = True
    assert np.array_equal(boxes.around(masks), ops.masks_to_boxes(torch.from_numpy(masks)).numpy() + [0, 0, 1, 1])


def test_moments_against_numpy():
    rng = np.random.default_rng(0)
    maps = [rng.normal(3, 2, (*rng.integers(2, 6, 2), 5)).astype(np.float16) for _ in range(70)]
    x = np.concatenate([grid.reshape(-1, 5) for grid in maps]).astype(float)
    mean, covariance = grids.moments(maps)
    assert np.allclose(mean, x.mean(0)) and np.allclose(covariance, np.cov(x.T, ddof=0), atol=1e-4)
    assert np.array_equal(grids.floats(maps[0].T), maps[0].T.astype(np.float32))


def test_closed_form_agrees_with_cvxpy_also_where_constraints_bind():
    rng, binding = np.random.default_rng(0), np.zeros(2)
    for _ in range(150):
        references, weights = random_boxes(rng, 3), rng.exponential(1, (3, 4)) ** 2 + 0.01
        extent = random_boxes(rng, 1)[0] + [0, 0, 1, 1]
        z = asoc.closed_form(references, weights, extent)
        assert z == pytest.approx(asoc.quadratic_program(references, weights, extent), abs=0.02)
        binding += np.isclose(z[2:] - z[:2], 1).any(), np.isclose(z, extent).any()
    assert (binding > 20).all()


def test_costs_by_hand():
    costs = asoc.costs(np.array([0.0, 0, 10, 10]), np.array([[0.0, 0, 20, 10]]), (100, 50))
    assert costs[0] == pytest.approx(-0.5 * np.log([0.5 / 100, 0.5 / 50, 10 / 100, 0.5 / 50]))


def test_quality_against_the_crossing_point():
    rng = np.random.default_rng(0)
    values = np.r_[rng.normal(0.3, 0.12, 3000), rng.normal(0.7, 0.1, 1000)].clip(0, 1)
    high, low = (norm(side.mean(), side.std()).pdf for side in (values[values > 0.5], values[values <= 0.5]))
    crossing, levels = brentq(lambda x: high(x) - low(x), 0.3, 0.7), np.linspace(0, 1, 256)
    overlap = high(levels[levels < crossing]).sum() + low(levels[levels > crossing]).sum()
    assert asoc.quality(values, values > 0.5) == pytest.approx(1 / (1 + np.log10(1 + overlap)))


def test_the_prior_changes_saliency_only_where_cosaliency_alone_is_high():
    saliency, cosaliency = blob([0, 0, 20, 20]), blob([10, 10, 40, 40])
    prior = asoc.object_prior(saliency, cosaliency, asoc.high(saliency), asoc.high(cosaliency))
    assert (prior[5, 5], prior[15, 15], prior[50, 50]) == (1, 1, 0)
    assert prior[30, 30] == pytest.approx(0.5)


def test_the_mediator():
    extent, box = np.array([0.0, 0, 80, 60]), [10, 10, 40, 40]
    assert asoc.mediate(blob(box), blob(box), extent).path == [pytest.approx(box)]
    assert asoc.mediate(blob(box), blob(box), np.array([15.0, 0, 80, 35])).path[-1] == pytest.approx([15, 10, 40, 35])
    assert asoc.mediate(blob([60, 45, 75, 55]), blob(box), extent).path[-1] == pytest.approx(box)  # a spurious region
    assert boxes.iou(asoc.mediate(blob(box), blob([20, 20, 30, 30]), extent).path[-1], np.array(box)) > 0.9
    assert asoc.mediate(np.zeros((60, 80)), np.zeros((60, 80)), extent).path[-1] == pytest.approx(extent)


@pytest.mark.parametrize("sign", [1, -1])
def test_ddt_finds_a_planted_object_whatever_the_sign(sign):
    rng = np.random.default_rng(0)
    maps = rng.normal(0, 0.1, (5, 10, 10, 8)) + sign * blob([2, 3, 6, 8], (10, 10))[..., None]
    response = ddt.Projection(maps)(maps[0])
    assert ddt.box(response) == pytest.approx([0.2, 0.3, 0.6, 0.8])
    assert ddt.box(response, blob([0, 0, 4, 10], (10, 10))) == pytest.approx([0.2, 0.3, 0.4, 0.8])
    assert ddt.box(-np.ones((4, 4))) == pytest.approx([0, 0, 1, 1])


def test_sure_background_is_not_low_entropy():
    detected = {
        "boxes": np.array([[0, 0, 1, 1], [2, 2, 3, 3], [4, 4, 5, 5.0]]),
        "objectness": np.array([0.001, 0.9, 0.99]),
        "classes": np.array([[1, 0, 0], [1, 0, 0], [0.4, 0.3, 0.3]]),
    }
    assert candidates.select(detected, Mewc(ranking="entropy")).tolist() == [1, 2, 0]
    assert candidates.select(detected, Mewc(ranking="objectness", k=2)).tolist() == [2, 1]


def test_triplet_loss_against_a_loop_and_training_lowers_it():
    rng = np.random.default_rng(0)
    category = np.arange(24) % 4
    x = rng.normal(size=(24, 16)) + np.eye(16)[category]
    x = (x / np.linalg.norm(x, axis=1, keepdims=True)).astype(np.float32)
    hinges = [
        max(0, 0.25 + x[r] @ x[n] - x[r] @ x[p])
        for r, p, n in np.ndindex(24, 24, 24)
        if r != p and category[r] == category[p] != 0 and category[n] != category[r]
    ]
    before = triplet.loss(torch.from_numpy(x), torch.from_numpy(category), 0.25)
    assert before.item() == pytest.approx(np.mean(hinges), rel=1e-5)
    layer = triplet.train(x, ["abc"[c - 1] if c else triplet.BACKGROUND for c in category], 0.25)
    assert triplet.loss(torch.from_numpy(x @ layer), torch.from_numpy(category), 0.25) < 0.9 * before
