"""The `coloc` command. Each subcommand imports what it needs when it runs."""

import argparse
import atexit
import gc
import json
import logging
import signal
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import Future, wait
from dataclasses import replace
from pathlib import Path
from typing import Any

from coloc import methods
from coloc.cliques import SOLVERS
from coloc.errors import ColocError

OWN = ("run", "output", "overwrite", "save_concept", "again")  # the options that are the command's alone


def _box(text: str) -> list[float]:
    try:
        x0, y0, x1, y1 = map(float, text.split(","))
    except ValueError:
        raise ColocError(f"expected a box as X0,Y0,X1,Y1, not {text!r}") from None
    return [x0, y0, x1, y1]


def _picks(texts: Sequence[str]) -> int | dict[str, int]:
    """N, or CLASS=N for each class that is meant."""
    pairs = [text.rpartition("=")[::2] for text in texts]
    if not all(number.isdecimal() for _, number in pairs) or (len(pairs) > 1 and not all(name for name, _ in pairs)):
        raise ColocError(f"expected --pick N once, or --pick CLASS=N for each class, not {' '.join(texts)!r}")
    return {name: int(number) for name, number in pairs} if pairs[0][0] else int(pairs[0][1])


def _arguments(args: argparse.Namespace) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those of `coloc.localize`, and those of `Result.save`. With --again, they are added to the earlier run's."""
    from coloc.formats.output import record_of
    from coloc.options import from_recipe

    given = {key: value for key, value in vars(args).items() if value not in (None, []) and key not in OWN}
    given |= {"example": [(image, _box(box)) for image, box in given["example"]]} if "example" in given else {}
    given |= {"pick": _picks(given["pick"])} if "pick" in given else {}
    given |= {"kinds": int(given["kinds"])} if given.get("kinds", "").isdecimal() else {}
    export: dict[str, Any] = {key: given.pop(key) for key in ("format", "keep_unsure") if key in given}
    if not args.again:
        return given, export
    if not (record := record_of(args.output)).get("recipe"):
        raise ColocError(f"{args.output} holds no run to repeat; run this in the folder that the gallery names")
    earlier = from_recipe(record["recipe"], args.output if args.output.is_dir() else args.output.parent)
    if "labels" in given:  # a file of corrections holds those of earlier rounds too, so they need not still be there
        new = [path.resolve() for path in given["labels"]]
        given["labels"][:0] = [path for path in earlier["labels"] or [] if path.exists() and path.resolve() not in new]
    if isinstance(given.get("pick"), dict) and isinstance(earlier["pick"], dict):
        given["pick"] = earlier["pick"] | given["pick"]
    return earlier | given, record["export"] | export


def _localize(args: argparse.Namespace) -> None:
    from coloc import api, inputs
    from coloc.formats.output import Output
    from coloc.formats.records import printable
    from coloc.methods.consensus import concept
    from coloc.options import Options

    arguments, export = _arguments(args)
    paths, options = arguments.pop("images", []), Options(**arguments)
    output = Output(args.output, export.get("format"), options.masks or options.sam, args.overwrite)
    if args.save_concept:
        concept.check_target(args.save_concept)
        if not methods.kind(str(options.method)).guided:
            raise ColocError("--save-concept needs the method consensus-plus or consensus")
        if output.claims(args.save_concept):
            raise ColocError(f"{args.save_concept} is part of the output; give the concept another name")
        if args.save_concept.exists() and not args.overwrite:
            raise ColocError(f"{args.save_concept} exists; pass --overwrite to replace it")
    if not paths:
        raise ColocError("name some images, or a folder of them")
    output.check()
    output.check((found := inputs.collect(paths, options.every)).sources)

    result = api.run(
        paths, found, replace(options, runners_up="gallery" in output.formats), save=bool(args.save_concept)
    )
    for name, detections in zip(result.names, result.instances, strict=True):
        if detections.status == "unreadable":
            print(printable(f"unreadable: {name}: {detections.note}"), file=sys.stderr)
    print(repr(result))
    if all(detections.status == "unreadable" for detections in result.instances):
        raise ColocError("none of the images could be read")
    print(*map(printable, str(result.save(args.output, overwrite=args.overwrite, **export)).split("\n")), sep="\n")
    if args.save_concept:
        result.concept.save(args.save_concept)
        print(printable(f"  {args.save_concept}"))


def _evaluate(args: argparse.Namespace) -> None:
    from coloc.evaluate import evaluate

    print(json.dumps(evaluate(args.boxes, args.labels, args.images, args.name, args.protocol)))


def _solve(args: argparse.Namespace) -> None:
    from coloc.cliques import dimacs, solvers

    if args.steps < 1 or args.seed < 0:
        raise ColocError("--steps must be at least 1, and --seed at least 0")
    weights, answer = dimacs.read(args.graph), Future[solvers.Clique]()

    def search() -> None:
        try:
            answer.set_result(solvers.solve(weights, args.solver, args.steps, args.seed))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=search, daemon=True).start()  # a compiled loop hears no Ctrl-C, and this thread does
    while not wait([answer], 0.2).done:
        pass
    clique = answer.result()
    weight = int(clique.weight) if clique.weight.is_integer() else clique.weight
    print(
        json.dumps({"weight": weight, "vertices": (clique.vertices + 1).tolist(), "step": int(clique.history[-1, 0])})
    )


def _graph(args: argparse.Namespace) -> None:
    from coloc.cliques import dimacs
    from coloc.cliques.graph import DotGraph
    from coloc.files import check_writable
    from coloc.inputs import collect, counted
    from coloc.methods.base import Group
    from coloc.methods.mewc import Mewc

    check_writable(args.output.parent, args.output)
    if args.output.exists():
        with args.output.open("rb") as file:
            if file.read(2) not in (b"p ", b"c ", b""):
                raise ColocError(f"{args.output} exists and is not a graph, so it is not replaced; name another file")
        if not args.overwrite:
            raise ColocError(f"{args.output} exists; pass --overwrite to replace it")
    found, method = collect(args.paths), Mewc()
    if len(found.sources) * method.k > dimacs.MAX_VERTICES:
        raise ColocError(f"a DIMACS graph takes at most {dimacs.MAX_VERTICES // method.k:,} images")
    if found.skipped:
        print(f"Skipped: {counted(found.skipped)}.")
    weights = DotGraph([vertices["vectors"] for vertices in Group(found.sources).all(method.describe)]).weights
    dimacs.write(args.output, weights)
    print(f"Wrote {args.output}: {len(weights):,} vertices")


def _localize_options(command: argparse.ArgumentParser) -> None:
    """An option that is not given is None, so that `Options` has the one default."""
    add, flag = command.add_argument, dict[str, Any](action="store_true", default=None)
    add("images", nargs="*", type=Path, metavar="PATH", help="images, videos, or folders to search in depth")
    add("--method", choices=methods.METHODS, metavar="M", help=f"%(choices)s (default: {methods.DEFAULT})")
    add(
        "--every", type=float, metavar="SECONDS", help="between the frames taken from a video; 0 takes all (default: 1)"
    )
    add("--again", action="store_true", help="take the images and options of the run that wrote OUT")

    add = command.add_argument_group("what to box").add_argument
    add("--labels", action="append", type=Path, metavar="PATH", help="your boxes for some of the images")
    add("--example", action="append", nargs=2, metavar=("IMAGE", "X0,Y0,X1,Y1"), help="one box around what you mean")
    add("--without", action="append", type=Path, metavar="PATH", help="images that lack the object")
    add("--pick", action="append", metavar="[CLASS=]N", help="box the gallery's runner-up concept N")
    add("--by-folder", **flag, help="each subfolder is a class")
    add("--kinds", metavar="N|auto", help="sort the images into classes kind-1, kind-2, ...")
    add("--concept", action="append", type=Path, metavar="FILE", help="apply a saved concept")
    add("--name", help="the class name in exports (default: the folder's)")

    add = command.add_argument_group("what to write").add_argument
    add("-o", "--output", required=True, type=Path, metavar="OUT", help="a folder, or a .csv or .json file")
    add("--format", choices=("csv", "coco", "voc", "yolo", "crops"), help="besides boxes.csv and gallery.html")
    add(
        "--all-instances",
        action=argparse.BooleanOptionalAction,
        help="(default: for coco, voc, yolo, labels and masks)",
    )
    add("--masks", **flag, help="give each instance a mask")
    add("--sam", **flag, help="sharpen the masks with SAM 2.1")
    add("--keep-unsure", **flag, help="let unsure images into the training formats")
    add("--save-concept", type=Path, metavar="FILE", help="save the concept, to apply it to new images")
    add("--overwrite", action="store_true", help="replace earlier output; your edits are moved aside")

    add = command.add_argument_group("how to run").add_argument
    add("--fast", **flag, help="about half the time")
    add("--precise", **flag, help="look for small objects too; slower")
    add("--device", help="cpu, cuda, mps, ... (default: a GPU if one works)")
    add("--precision", choices=("auto", "int8", "float16", "float32"), help="of the networks (default: auto)")
    add("--scheduler", metavar="ADDRESS", help="spread the images over this Dask cluster")
    add("--no-cache", dest="cache", action="store_false", help="neither read nor write cached features")


def parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser("coloc", description="Box the object that images share, with few labels or none.")
    commands = main.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("localize", help="box the common object in your images")
    command.set_defaults(run=_localize)
    _localize_options(command)

    command = commands.add_parser("evaluate", help="score boxes against your labels")
    command.set_defaults(run=_evaluate)
    add = command.add_argument
    add("boxes", type=Path, help="the CSV from coloc localize")
    add("labels", type=Path, help="a file or folder: COCO, VOC, YOLO, CVAT, labelme, Label Studio, masks or our CSV")
    add("--images", type=Path, help="the images' folder, for YOLO labels or labels of resized copies")
    add("--name", help="count only the labels of this name (for YOLO, also its number)")
    add(
        "--protocol", choices=("instance", "union", "no-hard"), default="instance", help="of CorLoc (default: instance)"
    )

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


def _skip_last_collection() -> None:
    """It is slow, and frees nothing that exiting does not."""
    if "triton" not in sys.modules:  # torchvision loads it, and it reports uncollected objects as leaks
        gc.freeze()


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    gc.set_threshold(200_000)  # importing torch makes that many objects; sweeping them again and again is slow
    atexit.register(_skip_last_collection)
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
