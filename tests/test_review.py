"""The review page and the widget in a real browser, from an edit to the next run's export."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from conftest import NAMES, exported, paths, read_with, save_turned
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from coloc.scoring import CORNERS

DRAWN = [40, 30, 300, 200]
THROUGH_DATUMARO = """
import sys, datumaro
dataset = datumaro.Dataset.import_from(sys.argv[1], "voc_detection")
for item in list(dataset):
    dataset.put(item.wrap(annotations=[datumaro.Bbox(40, 30, 260, 170, label=item.annotations[0].label)]))
dataset.export(sys.argv[2], sys.argv[3])
print(len(dataset))
"""


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, chromium_sandbox=os.geteuid() != 0)


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(viewport={"width": 1200, "height": 850}, has_touch=True), []
    page.on("pageerror", lambda error: page.url.startswith("file:") and errors.append(error))
    yield page
    page.close()
    assert not errors


@pytest.fixture
def album(command, synthetic, tmp_path, monkeypatch):
    """A user's working folder, with six cats, one of them stored sideways, and a first export."""
    monkeypatch.chdir(tmp_path)
    Path("my cats").mkdir()
    for i, path in enumerate(paths(synthetic["cat"][:6])):
        save_turned(Image.open(path), f"my cats/{i}.jpg", 6) if i == 0 else shutil.copy(path, f"my cats/{i}.png")
    exported(command, Path("my cats"), Path("my out"), "--format", "coco")
    return tmp_path


def edit(page, name):
    page.get_by_role("button", name=name).click()
    expect(page.get_by_role("heading", name=name)).to_be_visible()


def drag(page, start, end):
    """From one pixel of a 448 x 336 image to another."""
    frame = page.locator(".stage img").bounding_box()
    on_screen = np.array([start, end]) * frame["width"] / 448 + [frame["x"], frame["y"]]
    page.mouse.move(*on_screen[0])
    page.mouse.down()
    page.mouse.move(*on_screen[1], steps=3)
    page.mouse.up()


def redraw(page):
    """Replace the open image's box with DRAWN, by every kind of edit."""
    page.keyboard.press("s")
    page.keyboard.press("Delete")
    page.keyboard.press("d")
    drag(page, (60, 50), (200, 150))
    drag(page, (130, 100), (109, 80))
    drag(page, (179, 130), (299, 200))
    for key in ("ArrowRight", "Shift+ArrowDown", "z"):
        page.keyboard.press(key)
    page.keyboard.press("Escape")


def save_and_run(page, command):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save corrections").click()
    download.value.save_as("my out/corrections.csv")
    assert command(*shlex.split(page.locator(".notice code").inner_text())[1:])[0] == 0
    return pd.read_csv("my out/boxes.csv").query("status == 'given'").set_index("image")


def test_from_an_edit_to_the_next_export(page, album, command):
    page.goto((album / "my out/gallery.html").as_uri())
    edit(page, "0.jpg")
    expect(page.locator(".stage img")).to_have_attribute("src", (album / "my cats/0.jpg").as_uri())
    redraw(page)
    edit(page, "1.png")
    page.get_by_role("button", name="Empty").tap()
    page.reload()
    expect(page.get_by_text("2 reviewed")).to_be_visible()
    given = save_and_run(page, command)
    assert np.allclose(given.loc["0.jpg", CORNERS].astype(float), DRAWN, atol=0.5) and np.isnan(
        given.loc["1.png", "x0"]
    )
    document = json.loads(Path("my out/annotations.json").read_text())
    assert np.allclose(document["annotations"][0]["bbox"], [40, 30, 260, 170], atol=1)
    kept = pd.read_csv("my out/boxes.csv").query("status in ('given', 'found')")["image"]
    assert {image["file_name"] for image in document["images"]} == {*kept} > {"0.jpg", "1.png"}

    page.reload()  # the next round keeps the first one's corrections
    edit(page, "2.png")
    for key in "sc":
        page.keyboard.press(key)
    page.keyboard.type("=lynx\n")
    page.keyboard.press("Escape")
    assert save_and_run(page, command)["class"].dropna().to_dict() == {"0.jpg": "my cats", "2.png": "'=lynx"}


def test_the_advice_on_a_runner_up_works_as_printed(page, album, command):
    page.goto((album / "my out/gallery.html").as_uri())
    before, advice = Path("my out/boxes.csv").read_text(), page.locator("code", has_text="--pick").first.text_content()
    assert command(*shlex.split(advice)[1:])[0] == 0 and Path("my out/boxes.csv").read_text() != before


def test_the_page_alone_with_filters_and_names_that_stay_text(page, command, photos, tmp_path):
    exported(command, photos, tmp_path / "out", "--name", "</script><b>")
    (alone := tmp_path / "a/b/c.html").parent.mkdir(parents=True)
    assert str(photos) not in (tmp_path / "out/gallery.html").rename(alone).read_text("utf-8")
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(alone.as_uri())
    names = page.locator(".card bdi").all_inner_texts()
    assert names[0] == "cup.png" and sorted(names[1:]) == sorted(NAMES)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.get_by_label("Status").select_option("absent")
    expect(page.locator(".card")).to_have_count(1)
    page.get_by_label("Search by name").fill("same")
    expect(page.get_by_text("No image matches")).to_be_visible()
    page.get_by_label("Status").select_option("")
    edit(page, "a/same.png")
    expect(page.locator(".stage img")).to_have_js_property("naturalWidth", 448)


@pytest.mark.parametrize("kind", ["cvat", "coco_instances"])
def test_the_round_trip_through_datumaro(album, command, kind):
    exported(command, Path("my cats"), Path("voc"), "--format", "voc")
    assert read_with(THROUGH_DATUMARO, "voc", "back", kind) == 6
    assert command("localize", "my cats", "-o", "new", "--labels", "back")[0] == 0
    assert pd.read_csv("new/boxes.csv")[[*CORNERS, "status"]].to_numpy().tolist() == [[*DRAWN, "given"]] * 6


@pytest.fixture
def lab(album):
    """The address of JupyterLab, on the loopback interface, with settings of its own."""
    own = {f"JUPYTER_{name}_DIR": str(album / name) for name in ("CONFIG", "DATA", "RUNTIME")}
    own |= {"JUPYTER_PREFER_ENV_PATH": "1", "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    flags = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--LabApp.news_url=None"]
    flags += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate", "--LabApp.extension_manager=readonly"]
    with subprocess.Popen([sys.executable, "-m", "jupyterlab", *flags], env=os.environ | own) as server:
        while not (files := [file for file in album.glob("RUNTIME/jpserver-*.json") if file.stat().st_size]):
            assert server.poll() is None
            time.sleep(0.2)
        about = json.loads(files[0].read_text())
        yield f"http://127.0.0.1:{about['port']}/lab/tree/loop.ipynb?token={about['token']}"
        server.terminate()


def test_the_widget_refits_in_the_kernel(page, album, lab):
    cells = ["import coloc\nreview = coloc.localize('my cats').review()\nreview", "review.result.save('after.csv')"]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, album / "loop.ipynb")
    page.set_default_timeout(180_000)
    page.goto(lab)
    page.get_by_text("| Idle").wait_for()
    page.locator(".jp-Cell .cm-content").first.press("Control+Enter")
    edit(page, "0.jpg")
    redraw(page)
    page.get_by_role("button", name="Refit").click()
    page.get_by_text("1 given").wait_for()
    page.locator(".jp-Cell .cm-content").last.press("Control+Enter")
    page.get_by_text("Written(").wait_for()
    first = pd.read_csv(album / "after.csv").iloc[0]
    assert (first["image"], first["status"]) == ("0.jpg", "given")
    assert np.allclose(first[CORNERS].astype(float), DRAWN, atol=0.5)
