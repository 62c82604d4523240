import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from conftest import paths
from PIL import Image, ImageOps

from coloc import images
from coloc.backbones import cache, detr, dino, networks, weights
from coloc.backbones.faster_rcnn import FasterRcnn
from coloc.backbones.networks import NETWORKS
from coloc.backbones.runner import Runner
from coloc.backbones.x86 import int8
from coloc.errors import ColocError, UnreadableImage
from coloc.grids import unit
from coloc.methods.mewc import candidates
from coloc.settings import Candidates


@pytest.fixture
def photo(synthetic):
    return Image.open(synthetic["cat"][0].path)


def save_turned(photo, path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    undo = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 5: "TRANSPOSE", 6: "ROTATE_90", 8: "ROTATE_270"}[orientation]
    photo.transpose(Image.Transpose[undo]).save(path, exif=exif.tobytes(), quality=98)


def difference(picture, photo):
    return np.abs(np.array(picture.rgb.resize(photo.size), float) - np.array(photo.convert("RGB"))).mean()


@pytest.mark.parametrize("orientation", [2, 3, 5, 6, 8])
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "heic"])
def test_images_come_upright(tmp_path, photo, suffix, orientation):
    save_turned(photo, path := tmp_path / f"a.{suffix}", orientation)
    for area in (None, 20_000):
        picture = images.read(path, area)
        assert picture.size == photo.size
        assert difference(picture, photo) < 9


@pytest.mark.parametrize(
    ("mode", "name"), [("CMYK", "a.jpg"), ("P", "a.gif"), ("RGBA", "a.png"), ("L", "a.bmp"), ("LA", "a.png")]
)
def test_colour_modes(tmp_path, photo, mode, name):
    (stored := photo.convert(mode)).save(tmp_path / name, quality=98)
    assert difference(images.read(tmp_path / name), stored) < 2


@pytest.mark.parametrize(
    ("top", "dtype", "name"), [(65535, np.uint16, "a.png"), (4095, np.uint16, "a.tif"), (1, np.float32, "a.tif")]
)
def test_deep_grey(tmp_path, photo, top, dtype, name):
    Image.fromarray((np.array(grey := ImageOps.grayscale(photo)) / 255 * top).astype(dtype)).save(tmp_path / name)
    assert difference(images.read(tmp_path / name), grey) < 0.6


def test_arrays_and_transparency(photo):
    assert difference(images.read(np.array(photo) / 255), photo) < 0.6
    assert images.read(Image.new("RGBA", (3, 3), (9, 9, 9, 0))).rgb.getpixel((0, 0)) == (255, 255, 255)
    with pytest.raises(UnreadableImage):
        images.read(np.zeros((3, 40, 50), np.uint8))


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    for side in (13_100, 30_000):
        (path := tmp_path / "a.pgm").write_bytes(f"P5 {side} {side} 255 ".encode())
        with pytest.raises(UnreadableImage, match="limit"):
            images.read(path)


def test_dino_against_the_reference_implementation(photo):
    weights.fetch(dino.REPOSITORY, "config.json")
    reference = transformers.AutoModel.from_pretrained(
        weights.fetch(dino.REPOSITORY).parent, attn_implementation="eager"
    )
    x = torch.from_numpy(np.array(photo.resize((154, 112))) / 64 - 2).float().permute(2, 0, 1)[None]
    with torch.inference_mode():
        ours, theirs = dino.Dino()(x), reference(x, output_attentions=True)
    assert torch.allclose(ours["tokens"].flatten(1, 2).float(), theirs.last_hidden_state[:, 5:], atol=0.02)
    assert torch.allclose(ours["attention"].flatten(1), theirs.attentions[-1][:, :, 0, 5:].mean(1), atol=1e-4)
    between = theirs.attentions[8][:, :4, 5:, 5:]
    assert torch.allclose(ours["binding"].float(), (between / between.sum(-1, True)).mean(1), atol=1e-3)


def test_detr_against_the_reference_implementation(synthetic):
    weights.fetch(detr.REPOSITORY, "config.json")
    reference = transformers.DetrForObjectDetection.from_pretrained(weights.fetch(detr.REPOSITORY).parent)
    pixels = np.stack([images.read(entry.path).pixels(50_000, 32) for entry in synthetic["cat"][:2]])
    x = torch.from_numpy(pixels / 64 - 2).float().permute(0, 3, 1, 2)
    with torch.inference_mode():
        ours, theirs = detr.Detr()(x), reference(x)
    centres, sides = theirs.pred_boxes.chunk(2, -1)
    assert torch.allclose(
        ours["boxes"], torch.cat([centres - sides / 2, centres + sides / 2], -1).clip(0, 1), atol=1e-3
    )
    assert torch.allclose(
        ours["classes"] * ours["objectness"][..., None], theirs.logits.softmax(-1)[..., :-1], atol=2e-3
    )


@pytest.mark.parametrize(("name", "key"), [("dinov2", "tokens"), ("vgg16", "last")])
def test_eight_bits_stay_close_to_floats(photo, name, key):
    network = NETWORKS[name]
    pixels = [images.read(photo).pixels(network.area, network.stride)]
    a, b = (
        networks.run(n, pixels, "cpu")[0][key].ravel().astype(float) for n in (network, replace(network, int8=False))
    )
    assert unit(a) @ unit(b) > 0.98


@pytest.mark.parametrize(("n", "size"), [(1, 1), (6, 0), (17, 0.01), (48, 1), (437, 2), (2505, 1)])
def test_integer_attention_against_torch(n, size):
    qkv = torch.randn(2, n, 3, 2, 64, generator=torch.Generator().manual_seed(n)) * size
    assert torch.allclose(int8.Attention()(qkv), dino.Attention()(qkv), atol=0.01 * size)


def test_integer_attention_does_not_overflow():
    qkv = torch.full((1, 2505, 3, 1, 128), 50.0)
    qkv[:, 1::2, 1] *= -1
    assert torch.allclose(int8.Attention()(qkv), dino.Attention()(qkv), rtol=0.02)


@pytest.mark.skipif(NETWORKS["dinov2"].precision("cpu") != "int8", reason="for x86 CPUs")
@pytest.mark.parametrize(("norm", "gelu"), [(False, False), (True, False), (True, True)])
def test_integer_layers_against_torch(norm, gelu):
    torch.manual_seed(0)
    layer = dino.Dense(torch.randn(96, dino.WIDTH) / 10, torch.randn(96), norm, gelu).requires_grad_(False)
    spread, mean = torch.tensor([[1, 100, 0, 1, 1], [0, 0, 0, 5, -5]])[..., None]
    x = torch.randn(5, dino.WIDTH) * spread + mean
    exact = layer(x)
    assert ((int8.Dense(layer)(x) - exact).norm(dim=1) < 0.04 * exact.norm(dim=1)).all()


def test_a_batch_gives_what_single_images_give(synthetic):
    network = replace(NETWORKS["dinov2"], int8=False)
    pixels = [images.read(path).pixels(20_000, 14) for path in paths(synthetic["cup"][:2])]
    together, alone = networks.run(network, pixels, "cpu")[1], networks.run(network, pixels[1:], "cpu")[0]
    assert all(np.allclose(together[key], alone[key], atol=0.02) for key in alone)


def test_untrained_faster_rcnn_gives_candidates():
    torch.manual_seed(0)
    with torch.inference_mode():
        out = {
            key: value[0].numpy()
            for key, value in FasterRcnn(pretrained=False).eval()(torch.randn(1, 3, 96, 128)).items()
        }
    assert out["boxes"].min() >= 0 and out["boxes"].max() <= 1
    assert np.allclose(out["classes"].sum(1), 1, atol=0.01) and not out["classes"][:, 0].any()
    assert len(candidates.select(out, Candidates(ranking="entropy", k=5))) == 5


def test_the_cache_resumes_and_survives_damage(tmp_path, synthetic, monkeypatch):
    runner, files, network = Runner(tmp_path), paths(synthetic["cup"][:3]), replace(NETWORKS["dinov2"], area=9000)
    first = runner.all([network], files[:2], dict)
    damaged = cache.entry(tmp_path, network.setting(networks.choose_device()), images.digest(files[0]))
    damaged.write_bytes(damaged.read_bytes()[:-100])
    seen, run = [], networks.run
    monkeypatch.setattr(networks, "run", lambda n, pixels, device: seen.extend(pixels) or run(n, pixels, device))
    second = runner.all([network], files, dict)
    assert len(seen) == 2
    assert all(np.array_equal(a["tokens"], b["tokens"]) for a, b in zip(first, second, strict=False))


def test_readers_never_see_half_an_entry(tmp_path):
    path = cache.entry(tmp_path, "x", "abc")
    cache.store(path, {"x": np.zeros(100_000)})

    def churn(i):
        cache.store(path, {"x": np.full(100_000, i)})
        return np.ptp(cache.load(path)["x"])

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(churn, range(60))) == {0}


def test_the_cache_keeps_its_bound_and_its_newest(tmp_path, monkeypatch):
    monkeypatch.setenv("COLOC_CACHE_GB", "0.0001")
    monkeypatch.setattr(cache, "_until_pruning", 0)
    for i in range(40):
        cache.store(path := cache.entry(tmp_path, "x", f"{i:03}"), {"x": np.zeros(1000)})
        os.utime(path, (i, i))
    kept = sorted(tmp_path.rglob("*.safetensors"))
    assert 80_000 < sum(path.stat().st_size for path in kept) <= 100_000
    assert kept[-1].stem == "039" and kept[0].stem > "020"


def test_workers_use_one_thread_each_and_leave_the_callers_alone(synthetic):
    before, network = torch.get_num_threads(), replace(NETWORKS["dinov2"], area=9000)
    inside = Runner(None, "cpu").all([network], paths(synthetic["cup"]), lambda _: torch.__config__.parallel_info())
    assert {count for info in inside for count in re.findall(r"get_max_threads\(\) : (\d+)", info)} == {"1"}
    assert torch.get_num_threads() == before


def test_a_missing_device_is_named():
    with pytest.raises(ColocError, match="cuda:99"):
        networks.choose_device("cuda:99")


@pytest.mark.parametrize("name", ["dinov2", "detr", "vgg16", "resnet18"])
def test_half_precision_stays_close_to_floats(synthetic, monkeypatch, name):
    """The CPU stands in for a GPU: this checks types and overflow in a batch, not CUDA."""
    network = replace(NETWORKS[name], int8=False)
    pixels = [images.read(path).pixels(5_000, network.stride) for path in paths(synthetic["cat"][:2])]
    exact = networks.run(network, pixels, "cpu")[1]
    monkeypatch.setattr(networks.Network, "precision", lambda *_: "float16")
    for key, half in networks.run(network, pixels, "cpu")[1].items():
        assert half.dtype == exact[key].dtype
        assert unit(half.ravel().astype(float)) @ unit(exact[key].ravel().astype(float)) > 0.98, key


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_gpu_agrees_with_the_cpu(synthetic):
    import coloc
    from coloc.boxes import iou

    a, b = (coloc.localize(paths(synthetic["cat"]), device=device).detections for device in ("cpu", "cuda"))
    assert min(iou(x.boxes[0], y.boxes[0]) for x, y in zip(a, b, strict=True)) > 0.8
