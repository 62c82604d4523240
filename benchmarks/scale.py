"""Time and memory against the size of the collection."""

from benchmarks.harness import Rows, folder_of, localize, voc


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
