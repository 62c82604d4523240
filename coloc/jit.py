"""One way to compile a numba kernel."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit` without the GIL. The machine code is kept between runs wherever numba finds a writable folder."""

    def compiled(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # both the installation and the home folder are read-only
            return numba.njit(nogil=True, **options)(function)

    return compiled
