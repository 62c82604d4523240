"""Take a data set from the user's copy, or else download and unpack it. The user's copy is only read."""

import hashlib
import os
import tarfile
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path, PurePosixPath

import requests
from tqdm import tqdm
from urllib3 import Retry

from coloc.errors import ColocError
from coloc.files import staged

Keep = Callable[[list[str]], Iterable[str]]
RETRY = Retry(5, connect=2, backoff_factor=0.5, status_forcelist=(408, 429, 500, 502, 503, 504), raise_on_status=False)
AGENT = "coloc/0.2 (python-requests)"


def user_folder() -> Path | None:
    return Path(os.environ["COLOC_DATA"]).expanduser().absolute() if os.environ.get("COLOC_DATA") else None


@dataclass(frozen=True)
class Origin:
    """Where one data set is published, and the folder that holds what we fetch of it."""

    store: Path
    mirrors: list[str]
    sha256: dict[str, str] = field(default_factory=dict)
    commits: dict[str, str] = field(default_factory=dict)  # of GitHub repositories, as OWNER/NAME@COMMIT
    listing: list[str] = field(default_factory=list)  # the images to take, where it holds more
    offline: bool = False  # use only what is at hand

    def checkout(self, name: str, *parts: str) -> Path:
        """Some top-level folders of a repository: in `COLOC_DATA/NAME/`, or from its archive at the pinned commit."""
        if (user := user_folder()) and (user / name / parts[0]).exists():
            return user / name
        repository, commit = self.commits[name].split("@")
        top = f"{repository.split('/')[1]}-{commit}"

        def keep(names: list[str]) -> list[str]:
            return [file for file in names if file.startswith(tuple(f"{top}/{part}/" for part in parts))]

        shared = replace(self, store=self.store.parent / name)
        wanted = f"a checkout of {repository}, called {name},"
        return shared.folder(f"{repository}/archive/{commit}.tar.gz", f"{top}/{parts[0]}", keep, wanted=wanted) / top

    def folder(self, archive: str, marker: str, keep: Keep = list, within: str = "", wanted: str = "") -> Path:
        """A folder in which `marker` exists: the user's, or `archive` unpacked (the names that `keep` picks).

        The user's copy, packed or not, may lie in `COLOC_DATA` or in its subfolder `within`.
        """
        name, user = PurePosixPath(archive).name, user_folder()
        places, unpacked = [user / within, user] if user else [], self.store / name.split(".")[0]
        for place in [*places, unpacked]:
            if (place / marker).exists():
                return place
        own = next((place / name for place in places if (place / name).is_file()), None)
        if own and not self._intact(own):
            raise ColocError(f"{own} does not have the published checksum; fetch it again")
        path = own or self.download(archive, wanted or f"{name}, or {Path(within, marker)} unpacked,")
        try:
            with staged(unpacked) as draft:
                unpack(path, draft, keep)
                if not (draft / marker).exists():
                    raise ColocError(f"{path} does not hold {marker}")
        except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
            if not own:
                path.unlink()
            raise ColocError(f"{path} cannot be unpacked: {error}") from error
        if not own:
            path.unlink()
        return unpacked

    def download(self, name: str, wanted: str) -> Path:
        """Fetch a file from the first mirror that gives it whole, resuming any earlier attempt."""
        target, reasons = self.store / name, []
        partial = target.with_name(target.name + ".partial")
        if os.environ.get("COLOC_OFFLINE", "0") not in ("", "0"):
            reasons.append("COLOC_OFFLINE is set")
        elif self.offline:
            reasons.append("it has not been downloaded")
        for mirror in [] if reasons else self.mirrors:
            if target.exists():
                break
            try:
                _resume(mirror + name, partial)
            except requests.RequestException as error:
                answer = error.response
                reasons.append(f"{mirror}: {type(error).__name__ if answer is None else f'HTTP {answer.status_code}'}")
                continue
            partial.replace(target)
            if not self._intact(target):
                target.unlink()
                reasons.append(f"{mirror}: wrong checksum")
        if not target.exists():
            raise ColocError(
                f"cannot get {self.mirrors[0]}{name} ({'; '.join(reasons)}). Put {wanted} in a folder and set "
                "COLOC_DATA to that folder. `make demo` needs no data set."
            )
        return target

    def _intact(self, path: Path) -> bool:
        if path.name not in self.sha256:
            return True
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256[path.name]


@cache
def _session() -> requests.Session:
    session = requests.Session()
    session.headers.update({"User-Agent": AGENT, "Accept-Encoding": "identity"})
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=RETRY))
    return session


def _resume(url: str, partial: Path) -> None:
    """Append to `partial` until it is whole. A broken connection is retried while each try gains bytes."""
    partial.parent.mkdir(parents=True, exist_ok=True)
    partial.touch()
    while True:
        have = partial.stat().st_size
        try:
            with _session().get(url, headers={"Range": f"bytes={have}-"}, stream=True, timeout=(3, 60)) as response:
                if response.status_code == 416 and have:  # nothing lies beyond what we have
                    partial.write_bytes(b"")
                    continue
                response.raise_for_status()
                start = have if response.status_code == 206 else 0
                total = start + int(response.headers.get("Content-Length", 0)) or None
                bar = tqdm(desc=partial.stem, initial=start, total=total, unit="B", unit_scale=True, delay=1)
                with bar, partial.open("ab" if start else "wb") as file:
                    for chunk in response.iter_content(2**16):
                        bar.update(file.write(chunk))
                return
        except requests.ConnectionError, requests.exceptions.ChunkedEncodingError:
            if partial.stat().st_size <= have:
                raise


def unpack(archive: Path, folder: Path, keep: Keep) -> None:
    """Extract plain files only. The standard library keeps their paths inside `folder`."""
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            zipped.extractall(folder, keep(zipped.namelist()))
        return
    with tarfile.open(archive) as tar:
        members = [m for m in tqdm(tar, desc=f"reading {archive.name}", unit="file", delay=1) if m.isfile()]
        kept = set(keep([member.name for member in members]))
        tar.extractall(folder, [member for member in members if member.name in kept], filter="data")
