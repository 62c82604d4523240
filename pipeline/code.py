"""Which source files some code runs, and a digest of them that prose, layout and type annotations do not change."""

import ast
import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[1]
BY_NAME = ("coloc/backbones",)  # packages whose modules are imported by name, so that all of them count
FORMATS = "coloc/formats"  # its readers lie beside its writers, so a function there counts only if it is used
MOTION = ROOT / "coloc/methods/consensus/motion.py"  # it leaves still images as they are, so it counts only for video
REGISTRY = ROOT / "coloc/methods/__init__.py"  # what it says of a method is in that method's settings, so it does not


def _file(module: str) -> Path | None:
    base = ROOT.joinpath(*module.split("."))
    files = base.with_suffix(".py"), base / "__init__.py"
    return next(filter(Path.is_file, files), None) if module.split(".")[0] in ("coloc", "pipeline") else None


def _imports(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from _imports(child)


@cache
def _read(file: Path) -> tuple[list[str], list[ast.stmt]]:
    """A module's imports, wherever in it they stand, and its bare statements."""
    tree = ast.parse(file.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg | ast.AnnAssign):
            node.annotation = ast.Constant(None)
    return [*_imports(tree)], tree.body


def files(modules: Iterable[str]) -> list[Path]:
    """The project's files that importing these can run."""
    found, waiting = set[Path](), list(modules)
    while waiting:
        module = waiting.pop()
        waiting += [module.rpartition(".")[0]] if "." in module else []
        if (file := _file(module)) and file not in found:
            found.add(file)
            waiting += _read(file)[0]
            if file.name == "__init__.py" and file.parent.relative_to(ROOT).as_posix() in BY_NAME:
                waiting += [
                    ".".join(path.relative_to(ROOT).with_suffix("").parts) for path in file.parent.rglob("*.py")
                ]
    return sorted(found - {REGISTRY}, key=Path.as_posix)


def digest(modules: Iterable[str], video: bool = True) -> str:
    counted = [file for file in files(modules) if video or file != MOTION]
    statements = [(file, node, ast.unparse(node)) for file in counted for node in _read(file)[1]]
    mentions = Counter(word for *_, text in statements for word in re.findall(r"\w+", text))
    used = [
        text
        for file, node, text in statements
        if not (file.parent == ROOT / FORMATS and isinstance(node, ast.FunctionDef) and mentions[node.name] == 1)
    ]
    return hashlib.sha256("\0".join(used).encode()).hexdigest()[:16]
