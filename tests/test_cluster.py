import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import distributed
import numpy as np
import pytest
from conftest import paths

import coloc
from coloc import methods
from coloc.backbones import runner


def cluster_of(workers):
    return distributed.LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )


@pytest.fixture(scope="module")
def cluster():
    with cluster_of(2) as started:
        yield started


def test_workers_give_the_same_boxes_though_one_is_killed(cluster, synthetic, tmp_path, monkeypatch):
    monkeypatch.setenv("COLOC_CACHE", str(tmp_path))
    files, method = paths(synthetic["cat"] + synthetic["cup"]), methods.get("consensus-plus", sample=10)
    with distributed.Client(cluster, set_as_default=False) as client, ThreadPoolExecutor() as background:
        victim = next(iter(client.run(os.getpid).values()))
        spread = background.submit(coloc.localize, files, method, scheduler=cluster.scheduler_address)
        while len(list(tmp_path.rglob("*.safetensors"))) < 3 and not spread.done():
            time.sleep(0.01)
        assert not spread.done(), spread.result()
        os.kill(victim, signal.SIGKILL)
        remote = spread.result(180)
    assert remote.to_dataframe().equals(coloc.localize(files, method).to_dataframe())


def test_labels_classes_and_masks_on_a_cluster(cluster, synthetic):
    entries = synthetic["cat"][:4] + synthetic["cup"][:4]
    options = {"by_folder": True, "masks": True, "labels": {"cat/cat-0.png": entries[0].labels}}
    remote, local = (
        coloc.localize(paths(entries), scheduler=at, **options) for at in (cluster.scheduler_address, None)
    )
    assert remote.to_dataframe().equals(local.to_dataframe()) and remote.classes == ["cat", "cup"]
    for a, b in zip(remote.detections, local.detections, strict=True):
        assert np.array_equal(a.masks[0].pixels(), b.masks[0].pixels())


def test_a_scheduler_without_workers_is_named(synthetic, monkeypatch):
    monkeypatch.setattr(runner, "WAIT", 1)
    with cluster_of(0) as empty, pytest.raises(coloc.ColocError, match="no workers"):
        coloc.localize(paths(synthetic["cat"]), scheduler=empty.scheduler_address)
