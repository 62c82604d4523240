"""The cache only ever saves time."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from conftest import ROOT, paths

from coloc.backbones import cache, devices
from coloc.backbones.networks import NETWORKS
from coloc.backbones.runner import Runner
from coloc.methods.base import Group


def tokens(files, folder):
    small = replace(NETWORKS["dinov2"], area=9000)
    return Group(files, Runner(folder)).all(lambda photo: photo.features(small)["tokens"])


@pytest.mark.parametrize("damage", [lambda data: data[:-100], lambda data: data[:1000].ljust(len(data), b"\0")])
def test_it_resumes_and_survives_damage(tmp_path, synthetic, monkeypatch, damage):
    files = paths(synthetic["cup"][:3])
    first = tokens(files[:2], tmp_path)
    (entry := min(tmp_path.rglob("*.safetensors"))).write_bytes(damage(entry.read_bytes()))
    seen, run = [], devices.run
    monkeypatch.setattr(devices, "run", lambda *arguments: seen.append(1) or run(*arguments))
    assert all(map(np.array_equal, first, tokens(files, tmp_path)[:2], strict=True)) and len(seen) == 2


def test_one_that_cannot_be_written_only_costs_time(tmp_path, synthetic):
    (tmp_path / "file").touch()
    files = paths(synthetic["cup"][:1])
    assert np.array_equal(tokens(files, tmp_path / "file" / "cache"), tokens(files, None))


def test_a_tilde_is_the_home(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("COLOC_CACHE", "~/c")
    assert cache.folder() == tmp_path / "c"


def test_the_key_follows_the_code_but_not_its_comments(tmp_path):
    shutil.copytree(ROOT / "coloc", tmp_path / "coloc")
    script = (
        "from pathlib import Path; from coloc.backbones import fingerprint, networks;"
        "print(fingerprint.setting(networks.transformer(), 'cpu', 'float32', Path('cache')))"
    )

    def key_after(name, old, new):
        (file := tmp_path / "coloc" / name).write_text(file.read_text().replace(old, new))
        return subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True).stdout

    assert key_after("images.py", "", "") == (same := key_after("backbones/dino.py", "import torch", "import torch  #"))
    assert key_after("images.py", "BICUBIC", "BILINEAR") != same


def test_readers_never_see_half_an_entry(tmp_path):
    path = cache.entry(tmp_path, "x", "abc")
    cache.store(path, {"x": np.zeros(100_000)})

    def churn(i):
        cache.store(path, {"x": np.full(100_000, i)})
        return np.ptp(cache.load(path)["x"])

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(churn, range(60))) == {0}


def test_it_keeps_its_bound_its_newest_and_what_is_not_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("COLOC_CACHE_GB", "0.0001")
    monkeypatch.setattr(cache, "_until_pruning", 0)
    (mine := tmp_path / "features/x/00/model.safetensors").parent.mkdir(parents=True)
    mine.write_bytes(bytes(200_000))
    os.utime(mine, (0, 0))
    for i in range(40):
        cache.store(path := cache.entry(tmp_path, "x", f"{i:064}"), {"x": np.zeros(1000)})
        os.utime(path, (i, i))
    kept = sorted(tmp_path.rglob("0*.safetensors"))
    assert 80_000 < sum(path.stat().st_size for path in kept) <= 100_000
    assert int(kept[-1].stem) == 39 and int(kept[0].stem) > 20 and mine.exists()
