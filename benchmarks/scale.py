"""Time and memory against the size of the collection, and for every method."""

from PIL import Image

import coloc
from benchmarks.harness import Rows, folder_of, localize, seconds, voc
from coloc.names import METHODS


def memory() -> Rows:
    """The whole command with no cache, gallery included."""
    for count in (500, 5000):
        with folder_of(voc()[:count]) as folder:
            time, gigabytes = localize(folder, "--no-cache", out="out")
        yield {
            "images": count,
            "seconds": round(time),
            "ms an image": round(1000 * time / count),
            "GB": round(gigabytes, 2),
        }


def every_method() -> Rows:
    """Seconds. Ten images run the networks; the larger groups take the pipeline's cached features."""
    cars, everything = voc("car")[:500], voc()[:5000]
    with folder_of(cars[:10]) as ten, folder_of([]) as large, folder_of(cars) as some, folder_of(everything) as many:
        for path in cars[:10]:
            Image.open(path).resize((4000, 3000)).save(large / path.name, quality=92)
        for method in METHODS:
            coloc.localize(cars[0], method, cache=False)  # the API's figures leave out loading
            times = {
                "10, command": localize(ten, "--method", method, "--no-cache")[0],
                "10, API": seconds(coloc.localize, ten, method, cache=False),
                "10 of 12 MP, API": seconds(coloc.localize, large, method, cache=False),
                "500 cached, command": localize(some, "--method", method)[0],
                "500 cached, API": seconds(coloc.localize, some, method),
            }
            if not method.startswith("mewc"):  # past its limit
                times["5,000 cached, command"] = localize(many, "--method", method)[0]
            yield {"method": method} | {key: round(value, 1) for key, value in times.items()}
