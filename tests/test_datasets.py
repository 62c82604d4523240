import hashlib
import json

import archives
import numpy as np
import pytest
from PIL import Image

from coloc import images, inputs
from coloc.datasets import download, folders, papers, public, sample
from coloc.datasets.download import Origin
from coloc.datasets.record import Dataset
from coloc.errors import ColocError

BODY = np.random.default_rng(0).bytes(300_000)
XML = """<annotation><object><name>person</name><part><name>head</name><bndbox><xmin>7</xmin></bndbox></part>
<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>30</xmax><ymax>40</ymax></bndbox></object></annotation>"""
VOC = {
    "VOCdevkit/VOC2007/ImageSets/Main/trainval.txt": "".join(f"{i:06}\r\n" for i in range(5011)).encode(),
    "VOCdevkit/VOC2007/JPEGImages/000000.jpg": b"jpeg",
    "VOCdevkit/VOC2007/Annotations/000000.xml": XML.encode(),
}


def test_a_download_resumes_and_moves_on_to_a_good_mirror(server, tmp_path):
    server.files, server.most = {"/bad/f": BODY[::-1], "/good/f": BODY}, 140_000
    origin = Origin(
        tmp_path, [server.url + name for name in ("gone/", "bad/", "good/")], {"f": hashlib.sha256(BODY).hexdigest()}
    )
    assert origin.download("f", "f").read_bytes() == BODY
    assert len({asked for path, asked in server.requests if path == "/good/f"}) == 3


@pytest.mark.parametrize(
    ("ranges", "partial"), [(False, BODY[:99]), (True, BODY[:99]), (True, BODY + b"x")], ids=range(3)
)
def test_what_an_earlier_run_left(server, tmp_path, ranges, partial):
    server.files, server.ranges = {"/f": BODY}, ranges
    (tmp_path / "f.partial").write_bytes(partial)
    assert Origin(tmp_path, [server.url]).download("f", "f").read_bytes() == BODY


def test_a_busy_server_is_asked_again_and_a_status_is_named(server, tmp_path, monkeypatch):
    monkeypatch.setattr(download.RETRY, "backoff_factor", 0)
    server.files, server.failures = {"/f": BODY}, [503, 429, 503]
    assert Origin(tmp_path, [server.url]).download("f", "f").read_bytes() == BODY and "coloc" in server.agent
    with pytest.raises(ColocError, match="HTTP 404"):
        Origin(tmp_path, [server.url]).download("g", "g")


def test_a_repository_at_its_pinned_commit(server, tmp_path):
    files = {f"cells-abc/BCCD/JPEGImages/{i:03}.jpg": b"jpeg" for i in range(364)} | {"cells-abc/other.bin": b"x"}
    files |= {f"cells-abc/BCCD/Annotations/{i:03}.xml": XML.encode() for i in range(364)}
    server.files = {"/lab/cells/archive/abc.tar.gz": archives.tar(files)}
    entries = list(public.bccd(Origin(tmp_path / "store", [server.url], commits={"bccd": "lab/cells@abc"})))
    assert [entry.tuned for entry in entries] == [True] * 182 + [False] * 182 and not list(tmp_path.rglob("*.bin"))


def test_offline_asks_nobody_and_says_what_to_do(server, tmp_path, monkeypatch):
    monkeypatch.setenv("COLOC_OFFLINE", "1")
    with pytest.raises(ColocError, match="VOCtrainval_06-Nov-2007.tar.*COLOC_DATA.*make demo"):
        list(papers.voc07(Origin(tmp_path, [server.url])))
    assert not server.requests


@pytest.mark.parametrize(
    "body", [archives.tar({"a/b": b"", "../../../escaped": b"x"}), b"<html>moved</html>"], ids=range(2)
)
def test_a_bad_archive_leaves_nothing(server, tmp_path, body):
    server.files = {"/a.tar.gz": body}
    with pytest.raises(ColocError, match="cannot be unpacked"):
        Origin(tmp_path / "x" / "store", [server.url]).folder("a.tar.gz", "a")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_voc_from_the_users_archive(tmp_path, monkeypatch):
    (own := tmp_path / "VOCtrainval_06-Nov-2007.tar").write_bytes(archives.tar(VOC, "w"))
    monkeypatch.setenv("COLOC_DATA", str(tmp_path))
    with pytest.raises(ColocError, match="checksum"):
        list(papers.voc07(Origin(tmp_path / "store", [""], {own.name: "0"})))
    with pytest.raises(ColocError, match="partial copy.*subset"):
        list(papers.voc07(Origin(tmp_path / "store", [""])))
    [entry] = papers.voc07(Origin(tmp_path / "store", [""]), subset=1)
    assert (entry.group, entry.labels.boxes.tolist(), own.exists()) == ("person", [[0, 1, 30, 40]], True)
    assert entry.source.read_bytes() == b"jpeg"


def test_coco(server, tmp_path):
    items = [{"image_id": 9, "category_id": 3, "bbox": [1, 2, 10, 20], "iscrowd": crowd} for crowd in (0, 1)]
    document = {
        "images": [{"id": 9, "file_name": "09.jpg"}],
        "annotations": items,
        "categories": [{"id": 3, "name": "car"}],
    }
    listing = archives.zipped(
        {"annotations/instances_train2017.json": json.dumps(document), "annotations/captions.json": ""}
    )
    server.files = {"/train2017/09.jpg": b"jpeg", "/annotations/annotations_trainval2017.zip": listing}
    [entry] = papers.coco(Origin(tmp_path, [server.url], listing=["09"]))
    assert entry.labels.named("car").boxes.tolist() == [[1, 2, 11, 22]] and entry.source.read_bytes() == b"jpeg"


def test_od100(server, tmp_path, synthetic):
    server.files = archives.od100(synthetic["cat"][:1])
    entries = list(papers.od100(Origin(tmp_path, [server.url])))
    assert len(entries) == 300 and Dataset(entries).truth.groupby("class").size().tolist() == [82, 89, 93]
    assert entries[-1].labels.boxes[0] == pytest.approx(synthetic["cat"][0].labels.boxes[0], abs=1)
    assert not list(tmp_path.rglob("MSRC"))


def test_youtube_v1(server, tmp_path, synthetic):
    server.files = archives.youtube_v1(synthetic["cat"][:2])
    entries = list(papers.youtube_v1(Origin(tmp_path, [server.url])))
    assert len({entry.image for entry in entries}) == 20
    assert entries[0].labels.boxes.tolist() == [synthetic["cat"][0].labels.boxes[0].tolist(), [0, 330, 4, 336]]
    assert {path.name for path in tmp_path.rglob("*.*")} == {"frame0001.jpg", "frame0001.jpg_sticks.mat"}


def test_youtube_v2(server, tmp_path, synthetic):
    server.files = archives.youtube_v2(synthetic["cat"])
    entries = list(papers.youtube_v2(Origin(tmp_path, [server.url])))
    assert len(entries) == len(inputs.find(tmp_path)) == 20
    assert {tuple(entry.labels.boxes[0]) for entry in entries} == {(0, 0, 255, 200)}


def test_the_real_youtube_annotations(real):
    frames = papers.read_youtube_v2(real("youtube-objects/GroundTruth"), "car")
    corners = np.concatenate([labels.boxes for labels in frames.values()])
    assert len(frames) == 915 + 363 and "car/00000013" in frames
    assert (corners[:, 2:] > corners[:, :2]).all()


def test_real_masks_in_the_layout_of_od100(real):
    entries = list(folders.read(real("object-discovery-layout/Data")))
    assert len(entries) == 78
    for entry in entries:
        mask = Image.open(entry.source.parent / "GroundTruth" / f"{entry.source.stem}.png").convert("RGB").getchannel(0)
        assert tuple(entry.labels.boxes[0]) == mask.getbbox()


def test_the_sample_is_seeded_and_its_splits_differ(tmp_path, synthetic):
    again, training = (next(sample.build(tmp_path / str(split), training=split)) for split in (False, True))
    assert (
        images.digest(again.source) == images.digest(synthetic["astronaut"][0].source) != images.digest(training.source)
    )
