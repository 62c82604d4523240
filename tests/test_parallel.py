import os
import subprocess
import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from coloc.parallel import each

KERNELS = {
    "attention": "from coloc.backbones.x86.int16 import attend; y = attend(random((1, 430, 3, 6, 64)))",
    "ward": "from coloc.methods.consensus.regions import ward; y = ward(1 + 1e-6 * random((400, 384)), 20, 29)",
    "sweep": "from coloc.cliques.sweep import *; y = climb(DotGraph(1 + 1e-6 * random((50, 40, 385))), random(385))[0]",
}


def blas_threads(_=None):
    np.ones((300, 300)) @ np.ones((300, 300))
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_workers_multiply_on_one_thread_and_the_caller_keeps_its_own():
    before = blas_threads()
    assert set().union(*each(blas_threads, range(8))) == ({1} if before else set())
    assert blas_threads() == before


@pytest.mark.parametrize("kernel", KERNELS)
def test_kernels_round_alike_when_compiled_and_when_loaded(tmp_path, kernel):
    """The inputs are near ties, which another order of summing would break otherwise."""
    code = f"""import hashlib, numpy
random = lambda shape: numpy.random.default_rng(0).standard_normal(shape, "f4")
{KERNELS[kernel]}
print(hashlib.sha256(y).hexdigest())"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (subprocess.check_output([sys.executable, "-c", code], env=environment) for _ in range(2))
    assert first == second
