import base64
import io
import os
import re
import shutil
import subprocess
import sys
import wave

import pytest

from cas.report.page import previews
from tests.report.scenes import HOSTILE, make, png, write

PICTURES_LOADED = "[...document.images].every(i => i.complete && i.naturalWidth > 0)"


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, project, tmp_path):
    """Open the project's audit. Any request that leaves, and any console message, fails."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"], offline=True)
    page, faults = context.new_page(), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or faults.append(r.url))

    def open_page():
        project.audit(html=(path := tmp_path / "a #1?" / "audit.html"))
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert faults == []


def sound(length=800):
    with wave.open(out := io.BytesIO(), "wb") as file:
        file.setparams((1, 1, 8000, 0, "NONE", ""))
        file.writeframes(bytes(length))
    return out.getvalue()


def can_play(player):
    player.scroll_into_view_if_needed()
    return player.evaluate(
        "p => p.readyState > 0 || new Promise(done => {"
        "p.onloadedmetadata = () => done(true); p.onerror = () => done(false)})"
    )


def test_pictures_load_and_the_filter_narrows_them(project, visit):
    make(project, png(10), "pier.png", prompt="At dawn")
    make(project, png(90), "pier.png", prompt="At dusk")
    make(project, png(200), "boat.png", prompt="At dusk")
    project.put(png(1)[:40], "cut.png")

    page = visit()

    assert page.locator("img").count() == 3
    assert page.evaluate(PICTURES_LOADED)
    assert page.locator(".take.current").count() == 3
    assert page.locator("figure:visible").count() == 4
    for words, count in (("DUSK", 2), ("dusk pier", 1), ("nothing", 0), ("", 4)):
        page.fill("#filter", words)
        assert page.locator(".take:visible").count() == count
    page.select_option("#only", "rejected")
    assert page.locator(".take:visible .prompt").all_inner_texts() == ["At dawn"]
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


@pytest.mark.parametrize("budget", [1 << 20, 0], ids=["embedded", "linked"])
def test_it_works_without_pillow_or_ffmpeg(project, visit, monkeypatch, budget):
    monkeypatch.setitem(sys.modules, "PIL", None)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(previews, "_EMBEDDING_BUDGET_BYTES", budget)
    project.put(png(10), "pier.png")
    project.put(sound(), "voice.wav")

    page = visit()

    page.locator("img").evaluate("image => image.decode()")
    assert page.get_attribute("img", "src").startswith("data:image/png" if budget else "./../")
    assert can_play(page.locator("audio"))


def test_a_video_has_a_poster_and_plays(project, visit, tmp_path):
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not on PATH")
    clip = tmp_path / "clip.webm"
    subprocess.run(["ffmpeg", "-f", "lavfi", "-i", "color=s=32x32:d=0.2", clip], check=True)
    project.put(clip)

    video = visit().locator("video")

    assert video.get_attribute("poster").startswith("data:image/jpeg")
    assert can_play(video)


def test_takes_far_down_are_built_when_they_are_scrolled_to_or_filtered(project, visit, source):
    lines = [source(f"line-{n:03d}.wav", sound(800 + n)) for n in range(150)]
    project.put(lines, note="</noscript>" + HOSTILE)

    page = visit()

    assert page.locator(".take").count() == 90
    (last := page.locator(".slot").last).scroll_into_view_if_needed()
    assert can_play(last.locator("audio[controls]"))
    page.fill("#filter", "line-095")
    assert page.inner_text("#count") == "1 of 150"
    assert page.inner_text(".take:visible .note").startswith("</noscript><img")
    assert page.evaluate("window.hit") is None


@pytest.mark.parametrize(
    "slot", ["-<i>\"x\"  '$(touch hit)' `touch hit`;!", "a\u202eb'; touch hit"]
)
def test_hostile_text_stays_text_and_the_copied_command_runs(project, visit, slot):
    drawing = b'<svg xmlns="http://www.w3.org/2000/svg" onload="top.hit=1"/>'
    make(project, png(10), f"{slot}.png", prompt=HOSTILE)
    project.put(png(90), f"{slot}.png", note=HOSTILE, no_ref_consent=HOSTILE, kind=HOSTILE)
    project.put(drawing, "drawing.svg")

    page = visit()
    page.click(".command button")
    page.wait_for_selector("text=Copied")
    copied = page.evaluate("navigator.clipboard.readText()")

    assert page.evaluate("window.hit") is None
    assert page.locator("script").count() == 1
    assert page.locator("a:not([href^='#']), [onerror]").count() == 0
    assert page.inner_text(".prompt").startswith(HOSTILE[:100])
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    subprocess.run(["bash", "-c", copied], cwd=project.root, env={"PATH": path}, check=True)
    assert project.get(slot) == png(10)


def test_the_command_promotes_a_version_whose_number_another_file_has(project, tmp_path):
    write(project, "assets/a.v1.png", png(10))
    write(project, "assets/a.png", png(20))
    project.adopt()
    project.purge(rejected=True, yes=True)
    for number in (1, 2):  # Another tool numbers its files by what is on the disk.
        (project.root / "assets/a.png").rename(project.root / f"assets/a.v{number}.png")
        write(project, "assets/a.png", png(20 + number))
    project.snapshot()
    project.audit(html=tmp_path / "audit.html")
    command = re.findall("<code>(ralph-cas promote .*v2)<", (tmp_path / "audit.html").read_text())

    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    subprocess.run(["bash", "-c", *command], cwd=project.root, env={"PATH": path}, check=True)

    assert project.get("a") == png(20)
    assert not (project.root / "hit").exists()


@pytest.mark.parametrize("edge", [8, 1000])
def test_a_picture_of_sixteen_bit_greys_keeps_its_shade(project, edge):
    image = pytest.importorskip("PIL.Image")
    image.new("I;16", (edge, edge), 0x8000).save(depth_map := io.BytesIO(), "PNG")
    [take] = project.put(depth_map.getvalue(), "depth.png")
    content = previews.Content(take.blake3, ".png", take.size)
    source = previews.previews(str(project.root), ".", [content])[content].source
    thumbnail = image.open(io.BytesIO(base64.b64decode(source.partition(",")[2])))
    assert thumbnail.getpixel((0, 0)) == pytest.approx((128, 128, 128), abs=4)
