"""`make benchmark`: print the tables of docs/speed.md. It needs VOC07, as the pipeline does."""

import argparse

import pandas as pd

from benchmarks import features, latency, scale, solvers, width
from pipeline import data

BENCHMARKS = {
    "scale": scale.memory,  # first, since a child's peak memory starts at its parent's
    "latency": latency.against_peers,
    "features": features.every_feature,
    "rows": scale.rows,
    "solvers": solvers.against_peers,
    "million": solvers.million_vertices,
    "width": width.every_method,
}

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)} (default: all)")
parser.add_argument(
    "--localizer", action="append", default=[], metavar="NAME[@CORLOC]=COMMAND", help="run as COMMAND FOLDER"
)
parser.add_argument("--sizes", type=int, nargs="+", default=features.SIZES, help="the numbers of images for `features`")
parser.add_argument("--features", nargs="+", choices=features.FEATURES, default=features.FEATURES, help="to time")
parser.add_argument(
    "--solver",
    action="append",
    default=[],
    metavar="NAME=COMMAND",
    help="run as COMMAND GRAPH.clq TARGET SECONDS; it prints JSON with weight, seconds and perhaps steps_per_second",
)
args = parser.parse_args()
if unknown := set(args.names) - set(BENCHMARKS):
    parser.error(f"unknown benchmark {unknown.pop()}")
data.main("voc07")
for name in args.names or BENCHMARKS:
    peers = dict(text.split("=", 1) for text in {"latency": args.localizer, "solvers": args.solver}.get(name, []))
    arguments = [args.sizes, args.features] if name == "features" else [peers] if peers else []
    rows = BENCHMARKS[name](*arguments)  # type: ignore[operator]
    print(f"\n## {name}\n\n{pd.DataFrame(rows).to_markdown(index=False)}".replace(" nan ", "     "), flush=True)
