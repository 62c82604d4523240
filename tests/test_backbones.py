"""The networks against their reference implementations, the integer kernels against floats, and the devices."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from conftest import paths

import coloc
from coloc import boxes, images
from coloc.backbones import detr, devices, dino, weights
from coloc.backbones.faster_rcnn import FasterRcnn
from coloc.backbones.networks import NETWORKS, transformer
from coloc.backbones.runner import Runner
from coloc.backbones.x86 import int8
from coloc.errors import ColocError
from coloc.grids import unit
from coloc.methods.base import Group
from coloc.methods.mewc import Mewc, candidates

DINO, DETR = NETWORKS["dinov2"].weights, NETWORKS["detr"].weights
x86 = pytest.mark.skipif(len(devices.ways(NETWORKS["dinov2"], "cpu", "auto")) < 2, reason="for x86 CPUs")
gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def cosine(a, b):
    return unit(a.ravel().astype(float)) @ unit(b.ravel().astype(float))


def in_both_precisions(network, photo):
    pixels = images.read(photo).pixels(network.area, network.stride)
    return [devices.run(network, pixels, "cpu", precision) for precision in ("int8", "float32")]


def test_dino_against_the_reference_implementation(photo):
    weights.fetch(DINO, "config.json")
    reference = transformers.AutoModel.from_pretrained(weights.fetch(DINO).parent, attn_implementation="eager")
    x = torch.from_numpy(np.array(photo.resize((154, 112))) / 64 - 2).float().permute(2, 0, 1)[None]
    with torch.inference_mode():
        ours, theirs = dino.Dino(DINO)(x), reference(x, output_attentions=True)
    assert torch.allclose(ours["tokens"].flatten(1, 2).float(), theirs.last_hidden_state[:, 5:], atol=0.02)
    assert torch.allclose(ours["attention"].flatten(1), theirs.attentions[-1][:, :, 0, 5:].mean(1), atol=1e-4)
    between = theirs.attentions[8][:, :4, 5:, 5:]
    assert torch.allclose(ours["affinity"].float(), (between / between.sum(-1, True)).mean(1), atol=1e-3)


def test_detr_against_the_reference_implementation(synthetic):
    weights.fetch(DETR, "config.json")
    reference = transformers.DetrForObjectDetection.from_pretrained(weights.fetch(DETR).parent)
    pixels = np.stack([images.read(entry.source).pixels(50_000, 32) for entry in synthetic["cat"][:2]])
    x = torch.from_numpy(pixels / 64 - 2).float().permute(0, 3, 1, 2)
    with torch.inference_mode():
        ours, theirs = detr.Detr(DETR)(x), reference(x)
    centres, sides = theirs.pred_boxes.chunk(2, -1)
    assert torch.allclose(
        ours["boxes"], torch.cat([centres - sides / 2, centres + sides / 2], -1).clip(0, 1), atol=1e-3
    )
    assert torch.allclose(
        ours["classes"] * ours["objectness"][..., None], theirs.logits.softmax(-1)[..., :-1], atol=2e-3
    )


@x86
@pytest.mark.parametrize(("name", "key"), [("dinov2", "tokens"), ("vgg16", "last")])
def test_eight_bits_stay_close_to_floats(photo, name, key):
    rough, exact = in_both_precisions(NETWORKS[name], photo)
    assert 0.98 < cosine(rough[key], exact[key]) < 1 - 1e-6


@x86
def test_detr_in_eight_bits_finds_the_boxes_that_floats_find(synthetic):
    overlaps = []
    for path in paths(synthetic["astronaut"][:2] + synthetic["cup"][:2]):
        rough, exact = in_both_precisions(NETWORKS["detr"], path)
        sure, offered = exact["boxes"][exact["objectness"] > 0.95], rough["boxes"][rough["objectness"] > 0.5]
        overlaps += boxes.iou(sure[:, None], offered).max(1).tolist()
    assert len(overlaps) >= 4 and min(overlaps) > 0.8


@pytest.mark.parametrize("fault", ["fails", "disagrees"])
def test_kernels_that_do_not_work_give_way_to_floats(monkeypatch, fault):
    def broken(model, way):
        if way.precision == "int8" and fault == "fails":
            raise NotImplementedError("no such kernel")
        if way.precision == "int8":
            model.register_forward_hook(lambda _, __, out: {key: -value for key, value in out.items()})
        return model

    monkeypatch.setattr(devices, "_prepared", broken)
    arguments, fast = (NETWORKS["dinov2"].module, DINO, 14), devices.Way("cpu", "int8")
    assert devices._load.__wrapped__(*arguments, (fast, devices.FLOAT))[1] == devices.FLOAT
    with pytest.raises(ColocError, match="int8 does not work"):
        devices._load.__wrapped__(*arguments, (fast,))


def test_one_queue_feeds_a_device_and_shrinks_its_batch():
    """A function stands in for the GPU."""
    batches, ready = [], threading.Event()

    def device(pixels):
        ready.wait(0.2)
        batches.append(len(pixels))
        if len(pixels) > 4:
            raise torch.OutOfMemoryError("CUDA out of memory")
        assert len({image.shape for image in pixels}) == 1
        return [{"sum": image.sum()} for image in pixels]

    feeder = devices.Feeder(device)
    with ThreadPoolExecutor(24) as pool:
        sums = [out["sum"] for out in pool.map(feeder, [np.full((1 + i % 2, 1, 3), i) for i in range(24)])]
    assert sums == [i * 3 * (1 + i % 2) for i in range(24)] and max(batches) > 4 >= feeder.batch > 1


@pytest.mark.parametrize(("n", "size"), [(1, 1), (6, 0), (17, 0.01), (48, 1), (437, 2), (2505, 1)])
def test_integer_attention_against_torch(n, size):
    qkv = torch.randn(2, n, 3, 2, 64, generator=torch.Generator().manual_seed(n)) * size
    assert torch.allclose(int8.Attention()(qkv), dino.Attention()(qkv), atol=0.01 * size)


def test_integer_attention_does_not_overflow():
    qkv = torch.full((1, 2505, 3, 1, 128), 50.0)
    qkv[:, 1::2, 1] *= -1
    assert torch.allclose(int8.Attention()(qkv), dino.Attention()(qkv), rtol=0.02)


@x86
@pytest.mark.parametrize(("norm", "gelu"), [(False, False), (True, False), (True, True)])
def test_integer_layers_against_torch(norm, gelu):
    torch.manual_seed(0)
    layer = dino.Dense(torch.randn(96, dino.WIDTH) / 10, torch.randn(96), norm, gelu).requires_grad_(False)
    spread, mean = torch.tensor([[1, 100, 0, 1, 1], [0, 0, 0, 5, -5]])[..., None]
    x = torch.randn(5, dino.WIDTH) * spread + mean
    exact = layer(x)
    assert ((int8.Dense(layer)(x) - exact).norm(dim=1) < 0.04 * exact.norm(dim=1)).all()


def test_a_batch_gives_what_single_images_give(synthetic):
    model, way = devices.load(NETWORKS["dinov2"], "cpu", "float32")
    pixels = [images.read(path).pixels(20_000, 14) for path in paths(synthetic["cup"][:2])]
    together, alone = devices.forward(model, way, pixels)[1], devices.forward(model, way, pixels[1:])[0]
    assert all(np.allclose(together[key], alone[key], atol=0.02) for key in alone)


def test_a_timm_vit_gives_what_consensus_needs(photo):
    ours, theirs = (
        Group([photo], Runner(None)).all(lambda one, name=name: one.features(transformer(name)))[0]
        for name in ("dinov2", "vit_small_patch16_224.dino")
    )
    assert {key: value.shape for key, value in ours.items()} == {key: value.shape for key, value in theirs.items()}
    assert np.allclose(theirs["affinity"].sum(1), 1, atol=0.01) and cosine(ours["colours"], theirs["colours"]) > 0.99


def test_untrained_faster_rcnn_gives_candidates():
    torch.manual_seed(0)
    with torch.inference_mode():
        out = {
            key: value[0].numpy()
            for key, value in FasterRcnn(pretrained=False).eval()(torch.randn(1, 3, 96, 128)).items()
        }
    assert out["boxes"].min() >= 0 and out["boxes"].max() <= 1
    assert np.allclose(out["classes"].sum(1), 1, atol=0.01) and not out["classes"][:, 0].any()
    assert len(candidates.select(out, Mewc(ranking="entropy", k=5))) == 5


def test_workers_use_one_thread_each_and_leave_the_callers_alone(synthetic):
    before, network = torch.get_num_threads(), replace(NETWORKS["dinov2"], area=9000)
    group = Group(paths(synthetic["cup"]), Runner(None, "cpu"))
    inside = group.all(lambda photo: photo.features(network) and torch.__config__.parallel_info())
    assert {count for info in inside for count in re.findall(r"get_max_threads\(\) : (\d+)", info)} == {"1"}
    assert torch.get_num_threads() == before


def test_a_missing_device_is_named():
    with pytest.raises(ColocError, match="cuda:99"):
        devices.accelerator("cuda:99")


@pytest.mark.parametrize("name", ["dinov2", "detr", "vgg16", "resnet18"])
def test_half_precision_stays_close_to_floats(synthetic, name):
    """The CPU stands in for a GPU: this checks types and overflow in a batch, not CUDA."""
    model, way = devices.load(network := NETWORKS[name], "cpu", "float32")
    pixels = [images.read(path).pixels(5_000, network.stride) for path in paths(synthetic["cat"][:2])]
    exact = devices.forward(model, way, pixels)[1]
    for key, half in devices.forward(model, way._replace(precision="float16"), pixels)[1].items():
        assert half.dtype == exact[key].dtype and cosine(half, exact[key]) > 0.98, key


@gpu
@pytest.mark.parametrize("method", coloc.methods.METHODS)
def test_the_gpu_agrees_with_the_cpu(synthetic, method):
    a, b = (
        coloc.localize(paths(synthetic["cat"]), method, device=device, precision=precision).detections
        for device, precision in (("cpu", "float32"), ("cuda", "auto"))
    )
    assert np.median([boxes.iou(x.boxes[0], y.boxes[0]) for x, y in zip(a, b, strict=True)]) > 0.9


@gpu
@pytest.mark.parametrize("name", ["dinov2", "detr", "vgg16", "resnet18"])
def test_auto_takes_a_gpu_that_works(name):
    assert devices.load(NETWORKS[name], "auto", "auto")[1] == ("cuda", "float16")
