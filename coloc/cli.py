"""The `coloc` command. Each subcommand imports what it needs when it runs."""

import argparse
import atexit
import gc
import json
import logging
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from coloc.errors import ColocError
from coloc.names import FORMATS, METHODS, SOLVERS


def _box(text: str) -> list[float]:
    try:
        x0, y0, x1, y1 = map(float, text.split(","))
    except ValueError:
        raise ColocError(f"expected a box as X0,Y0,X1,Y1, not {text!r}") from None
    return [x0, y0, x1, y1]


def _localize(args: argparse.Namespace) -> None:
    import os

    from coloc import api
    from coloc.formats.exports import printable
    from coloc.formats.output import Output

    output, (names, sources) = Output(args.output, args.format, args.overwrite), api.collect(args.paths)
    output.check(sources)
    if args.save_concept and (args.by_folder or args.method != "consensus"):
        raise ColocError("--save-concept needs one group and the method consensus")
    if args.save_concept and args.save_concept.exists() and not args.overwrite:
        raise ColocError(f"{args.save_concept} exists; pass --overwrite to replace it")
    root = Path(str(sources[0])).parents[names[0].count("/")].name or "object"
    groups: dict[str, list[int]] = {}
    for i, name in enumerate(names):
        groups.setdefault(name.split("/")[0] if args.by_folder and "/" in name else args.name or root, []).append(i)
    shared = ("all_instances", "without", "pick", "concept", "precise", "device", "cache", "scheduler")
    options = {name: getattr(args, name) for name in shared} | {"runners_up": output.has_gallery}
    example, results = args.example and (args.example[0], _box(args.example[1])), {}
    for label, members in groups.items():
        result = results[label] = api.localize([sources[i] for i in members], args.method, example=example, **options)
        result.names = [names[i] for i in members]
        for name, detection in zip(result.names, result.detections, strict=True):
            if detection.status == "unreadable":
                print(printable(f"unreadable: {name}: {detection.note}"), file=sys.stderr)
        print(printable(f"{label}: {result!r}"))
    if all(detection.status == "unreadable" for result in results.values() for detection in result.detections):
        raise ColocError("none of the images could be read")
    output.write(results)
    print(
        "Wrote", *(printable(os.fspath(output.folder / name)) for _, made in output.plan for name in made), sep="\n  "
    )
    if args.save_concept:
        if not result.concept:
            raise ColocError("these images gave no concept to save")
        result.concept.save(args.save_concept)


def _evaluate(args: argparse.Namespace) -> None:
    from coloc.evaluate import evaluate

    print(json.dumps(evaluate(args.boxes, args.labels, args.images, args.name)))


def _solve(args: argparse.Namespace) -> None:
    from coloc.cliques import dimacs, solvers

    if args.steps < 1 or args.seed < 0:
        raise ColocError("--steps must be at least 1, and --seed at least 0")
    clique = solvers.solve(dimacs.read(args.graph), args.solver, args.steps, args.seed)
    weight = int(clique.weight) if clique.weight.is_integer() else clique.weight
    print(
        json.dumps({"weight": weight, "vertices": (clique.vertices + 1).tolist(), "step": int(clique.history[-1, 0])})
    )


def _graph(args: argparse.Namespace) -> None:
    from coloc.api import collect
    from coloc.backbones.runner import Runner
    from coloc.cliques import dimacs
    from coloc.localizers import mewc
    from coloc.settings import Mewc

    if args.output.exists() and not args.overwrite:
        raise ColocError(f"{args.output} exists; pass --overwrite to replace it")
    sources, settings = collect(args.paths)[1], Mewc()
    if len(sources) * settings.k > dimacs.MAX_VERTICES:
        raise ColocError(f"a DIMACS graph takes at most {dimacs.MAX_VERTICES // settings.k:,} images")
    weights = mewc.graph(sources, settings, Runner()).weights
    dimacs.write(args.output, weights)
    print(f"Wrote {args.output}: {len(weights):,} vertices")


def parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser("coloc", description="Box the object that images share, with no labels.")
    commands = main.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("localize", help="box the common object in your images")
    command.set_defaults(run=_localize)
    add = command.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="images, or folders to search in depth")
    add("-o", "--output", required=True, type=Path, metavar="OUT", help="a folder, or a .csv or .json file")
    add("--format", choices=FORMATS, help="what a folder gets besides boxes.csv and gallery.html")
    add("--method", choices=METHODS, default="consensus", metavar="M", help="%(choices)s (default: consensus)")
    add("--by-folder", action="store_true", help="treat each subfolder as its own class")
    add("--name", help="the class name in exports (default: the folder's)")
    add("--all-instances", action="store_true", help="box every instance, not only the best")
    add("--example", nargs=2, metavar=("IMAGE", "X0,Y0,X1,Y1"), help="one box around the thing that you mean")
    add("--without", action="append", type=Path, metavar="PATH", help="images that lack the object")
    add("--pick", type=int, default=1, metavar="N", help="box the gallery's runner-up concept N")
    add("--concept", type=Path, metavar="FILE", help="apply a saved concept")
    add("--save-concept", type=Path, metavar="FILE", help="save the concept, to apply it to new images")
    add("--precise", action="store_true", help="twice the patches, for small objects; slower")
    add("--device", default="auto", help="cpu, cuda, ... (default: a GPU if there is one)")
    add("--scheduler", metavar="ADDRESS", help="spread the images over this Dask cluster")
    add("--no-cache", dest="cache", action="store_false", help="neither read nor write cached features")
    add("--overwrite", action="store_true", help="replace earlier output")

    command = commands.add_parser("evaluate", help="score boxes against your labels")
    command.set_defaults(run=_evaluate)
    add = command.add_argument
    add("boxes", type=Path, help="the CSV from coloc localize")
    add("labels", type=Path, help="a COCO JSON file, or a folder of VOC XML or YOLO text")
    add("--images", type=Path, help="the images' folder, if YOLO labels lie apart from them")
    add("--name", help="count only the labels of this name (for YOLO, this number)")

    command = commands.add_parser("solve", help="find a heavy clique in a DIMACS graph")
    command.set_defaults(run=_solve)
    add = command.add_argument
    add("graph", type=Path, help="lines 'p edge n m' and 'e i j w'")
    add("--solver", choices=SOLVERS, default="cers", help="(default: cers)")
    add("--steps", type=int, default=100_000, help="(default: 100000)")
    add("--seed", type=int, default=0, help="(default: 0)")

    command = commands.add_parser("graph", help="write the MEWC graph of some images as DIMACS")
    command.set_defaults(run=_graph)
    add = command.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="images, or folders to search in depth")
    add("-o", "--output", required=True, type=Path, metavar="GRAPH.clq")
    add("--overwrite", action="store_true", help="replace an existing file")
    return main


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    gc.set_threshold(200_000)  # importing torch makes that many objects; sweeping them again and again is slow
    atexit.register(gc.freeze)
    logging.getLogger("huggingface_hub").disabled = True
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are cleared away
    try:
        args.run(args)
    except (ColocError, OSError) as error:
        print(f"coloc: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("coloc: interrupted", file=sys.stderr)
        return 130
    return 0
