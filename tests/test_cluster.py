import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import distributed
import numpy as np
from conftest import paths

from coloc.backbones.runner import Runner
from coloc.localizers import consensus
from coloc.settings import Consensus


def test_workers_give_the_same_boxes_though_one_is_killed(synthetic, tmp_path):
    files, settings = paths(synthetic["cat"] + synthetic["cup"]), Consensus(sample=10)
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
        ThreadPoolExecutor() as background,
    ):
        victim = next(iter(client.run(os.getpid).values()))
        spread = background.submit(
            consensus.localize, files, settings, Runner(tmp_path, scheduler=cluster.scheduler_address)
        )
        while len(list(tmp_path.rglob("*.safetensors"))) < 3 and not spread.done():
            time.sleep(0.01)
        assert not spread.done(), spread.result()
        os.kill(victim, signal.SIGKILL)
        remote = spread.result(180)[0]
    for a, b in zip(remote, consensus.localize(files, settings, Runner())[0], strict=True):
        assert np.array_equal(a.boxes, b.boxes) and a.status == b.status
