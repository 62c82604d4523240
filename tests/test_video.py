"""Video files, as phones save them."""

from fractions import Fraction

import av
import numpy as np
import pandas as pd
import pytest
from conftest import corloc, exported, statuses

import coloc
from coloc import boxes, images, inputs, methods
from coloc.datasets import sample
from coloc.methods.base import Group
from coloc.methods.consensus import motion, scenes

TIMES = np.arange(40) / 10


def frame_at(time):
    """A cat that moves, and a larger cup that stands. Also the cat's box."""
    canvas, x = sample._photograph("brick").resize((480, 320)), int(20 + 50 * time)
    for name, size, corner in (("cup", (150, 170), (310, 20)), ("cat", (120, 100), (x, 200))):
        canvas.paste(piece := sample._cut_out(*sample.OUTLINES[name]).resize(size), corner, piece)
    return canvas, np.array([x, 200, x + 120, 300])


def record(path, times=TIMES, rotation=0):
    with av.open(path, "w") as clip:
        stream = clip.add_stream("mpeg4", rate=10, options={"qmax": "3", "g": "5"})
        stream.codec_context.width, stream.codec_context.height = (320, 480) if rotation else (480, 320)
        stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        stream.set_display_rotation(rotation)
        for time in times:
            frame = av.VideoFrame.from_image(frame_at(time)[0].rotate(-rotation, expand=True))
            frame.pts, frame.time_base = round(1000 * time), Fraction(1, 1000)
            clip.mux(stream.encode(frame))
        clip.mux(stream.encode())
    return path


@pytest.mark.parametrize("rotation", [0, 90, -90])
def test_what_moves_beats_what_stands(tmp_path, rotation):
    result = coloc.localize(record(tmp_path / "clip.mp4", rotation=rotation), every=0.5)
    assert result.names == [f"clip.mp4#{5 * k:06}" for k in range(8)] and set(statuses(result)) == {"found"}
    for found, time in zip(result.detections, result.to_dataframe()["time"], strict=True):
        assert found.size == (480, 320) and boxes.iou(found.boxes[0], frame_at(time)[1]) > 0.5


@pytest.mark.parametrize("pan", [0, 8])
def test_motion_counts_only_while_the_camera_stands(tmp_path, pan):
    for i in range(2):
        frame_at(0.2 * i)[0].crop((pan * i, 0, 460 + pan * i, 320)).save(tmp_path / f"{i}.png")
    moving = motion.saliency(images.Frame(tmp_path / "0.png", "clip", 0, tmp_path / "1.png"), (32, 46))
    assert moving is None if pan else moving[21:29, 3:13].mean() > 5 * moving[:18, 30:].mean()


def test_scenery_that_seems_to_change_does_not_lead_in_a_video(synthetic, monkeypatch):
    """A slow pan passes for a fixed camera, before which all changes but the thing that it follows."""

    def top_edge(views, _):
        return [1.0 * (np.indices(view.grid)[0] < 3) for view in views]

    entries = synthetic["cat"]
    group = Group([images.Frame(entry.source, "clip", time, None) for time, entry in enumerate(entries)])
    monkeypatch.setattr(scenes, "changes", top_edge)
    assert corloc(group.predict(methods.get("consensus-plus").fit(group)), entries) == 100


def test_a_variable_frame_rate(tmp_path):
    found = inputs.collect(record(tmp_path / "a.mp4", [0, 0.1, 0.2, 1.5, 1.6, 2.05, 3.9]))
    assert [(name[-1], frame.time) for name, frame in zip(*found[:2], strict=True)] == [
        ("0", 0),
        ("3", 1.5),
        ("5", 2.05),
        ("6", 3.9),
    ]
    assert len(inputs.collect(tmp_path / "a.mp4", every=0).names) == 7


def test_a_file_that_is_cut_short(tmp_path, photo):
    for name in ("a.mkv", "b.mp4"):  # an MP4's index comes last, so nothing of that is left
        whole = record(tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(whole[: len(whole) // 2])
    photo.save(tmp_path / "c.jpg")
    result = coloc.localize(tmp_path)
    assert result.names == ["a.mkv#000000", "a.mkv#000010", "b.mp4", "c.jpg"]
    assert statuses(result)[2] == "unreadable" and "a.mkv:" in repr(result) and "b.mp4:" in repr(result)


def test_exports_hold_the_frames_and_neighbours_share_a_side(command, tmp_path):
    clip = record(tmp_path / "clip.mp4")
    for kind, pattern in {"yolo": "images/*/*.jpg", "coco": "frames/*.jpg", "voc": "JPEGImages/*.jpg"}.items():
        exported(command, clip, tmp_path / kind, "--format", kind, "--every", 0.4)
        files = sorted((tmp_path / kind).glob(pattern))
        assert [file.stem for file in files] == [f"clip_{4 * k:06}" for k in range(10)]
        assert np.abs(np.subtract(images.read(files[3]).rgb, frame_at(1.2)[0], dtype=float)).mean() < 6
        assert (
            command(
                "localize", clip, "-o", tmp_path / "b.csv", "--overwrite", "--every", 0.4, "--labels", tmp_path / kind
            )[0]
            == 0
        )
        assert set(pd.read_csv(tmp_path / "b.csv")["status"]) == {"given"}
    assert [file.stem[-2:] for file in sorted(tmp_path.glob("yolo/images/val/*"))] == ["32", "36"]
