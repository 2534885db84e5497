import base64
import io
import os
import re
import shutil
import subprocess
import sys
import wave

import pytest

from cas.model.names import MEDIA_EXTENSIONS, kind_of
from cas.report.page import previews
from cas.store.vault import Vault
from tests.logs.lines import CALL
from tests.report.scenes import HOSTILE, agent, make, png, scored, write

PICTURES_LOADED = "[...document.images].every(i => i.complete && i.naturalWidth > 0)"
FEW_FRAMES = "async () => { for (const _ of Array(6)) await new Promise(requestAnimationFrame) }"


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
    context.set_default_timeout(10_000)
    page, faults = context.new_page(), []
    # A link that leads nowhere is the page's to explain, and has a test of its own.
    page.on("console", lambda m: "ERR_FILE_NOT_FOUND" in m.text or faults.append(m.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or faults.append(r.url))

    def open_page(*, moved=False):
        project.audit(html=(path := tmp_path / "a #1?" / "audit.html"))
        if moved:
            path = path.rename(tmp_path / "audit.html")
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
    source = previews.previews(str(project.root), ".", [content])[content].still
    thumbnail = image.open(io.BytesIO(base64.b64decode(source.partition(",")[2])))
    assert thumbnail.getpixel((0, 0)) == pytest.approx((128, 128, 128), abs=4)


def card(page, ref):
    return page.locator(f'.take[data-ref="{ref}"]')


def shown(page):
    return page.locator(".take:visible").evaluate_all("all => all.map(e => e.dataset.ref)")


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """A short file of every kind of sound and video that the store knows."""
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not on PATH")
    folder = tmp_path_factory.mktemp("clips")
    command = ["ffmpeg", "-v", "error", "-f", "lavfi", "-i", "color=s=32x32:d=0.3"]
    command += ["-f", "lavfi", "-i", "sine=d=0.3:r=48000"]
    for ext in MEDIA_EXTENSIONS:
        if kind_of(ext) != "image":
            stream = "0" if kind_of(ext) == "video" else "1"
            command += ["-map", stream, "-metadata", f"title={ext}", folder / f"{ext[1:]}{ext}"]
    subprocess.run(command, check=True)
    return sorted(folder.iterdir())


@pytest.mark.parametrize("budget", [1 << 20, 0], ids=["embedded", "linked"])
def test_every_kind_of_sound_and_video_plays_or_its_card_says_why_not(
    project, visit, clips, monkeypatch, budget
):
    monkeypatch.setattr(previews, "_EMBEDDING_BUDGET_BYTES", budget)
    monkeypatch.setattr(previews, "_MOST_POSTERS", 0)
    project.put(clips)

    page = visit()

    played = page.locator("audio, video").evaluate_all(
        """async players => {
          const played = [];
          for (const player of players) {
            player.muted = true;
            await player.play().catch(() => {});
            if (player.played.length || !player.paused && player.readyState > 2)
              played.push([player.closest(".take").dataset.ref, player.src.startsWith("data:")]);
          }
          return played;
        }"""
    )
    unplayable = set() if budget else {"aif", "aiff", "avi"}  # These play only as embedded copies.
    assert played == [[f"{c.stem}@v1", bool(budget)] for c in clips if c.stem not in unplayable]
    for name in unplayable:
        assert "Browsers cannot" in card(page, f"{name}@v1").inner_text()


def test_a_moved_page_and_a_broken_file_say_why_nothing_shows(project, visit, monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    monkeypatch.setattr(previews, "_MOST_EMBEDDED_BYTES", 20)
    project.put(png(10), "pier.png")
    project.put(sound(), "voice.wav")
    project.put(b"no sound", "noise.mp3")

    page = visit(moved=True)

    for ref, words in (("pier", "moved"), ("voice", "moved"), ("noise", "cannot play")):
        card(page, f"{ref}@v1").get_by_text(words).wait_for(timeout=5000)


def test_the_large_view_of_a_moved_page_falls_back_to_the_thumbnail(project, visit, monkeypatch):
    monkeypatch.setattr(previews, "_EMBEDDING_BUDGET_BYTES", 0)
    project.put(png(10, 900), "pier.png")

    page = visit(moved=True)
    page.click(".take img")

    page.locator(".pane").first.get_by_text("Only a thumbnail").wait_for()
    assert (
        page.locator(".pane img").first.evaluate("i => i.decode().then(() => i.naturalWidth)")
        == 360
    )


def test_tracked_content_is_shown_from_its_pack(project, visit):
    write(project, "render/final.wav", sound())
    project.track(["render/"])
    project.log("generation", CALL | {"output": {"local": "render/final.wav"}})
    [take] = project.show("render/final.wav").versions
    assert Vault.of(str(project.root)).plain_file(take.blake3, take.size) is None

    assert can_play(visit().locator("audio"))


def test_a_damaged_take_shows_its_fix_and_a_copy_gets_no_card(project, visit):
    for shade in (1, 2, 3, 4):
        project.put(png(shade), "s.png")
    for number in (1, 4):
        project.promote("s", number)
    lost = project.show("s@v3").blake3
    for path in [*project.root.rglob(f"*{lost[2:]}*"), project.root / "assets/s.v3.png"]:
        path.unlink()
    (project.root / "assets/s.v2.png").unlink()
    write(project, "assets/s.v1.png", b"painted over")

    page = visit()

    assert shown(page) == ["s@v1", "s@v2", "s@v3", "s@v4"]
    for number, kind in enumerate(("edited", "missing", "lost"), 1):
        text = card(page, f"s@v{number}").inner_text()
        assert kind in text and "ralph-cas repair" in text and "promote" not in text


@pytest.mark.parametrize("width", [1280, 390])
def test_the_filter_and_the_large_view(project, visit, width):
    start = "A shop at night, seen from across a wet street. " * 40
    for shade, sign in enumerate(("OPEN", "OPNE", "OPEM")):
        make(project, png(shade, 900), "scene-1.png", prompt=f"{start}The sign reads {sign}")
    make(project, png(9), "scene-10.png", prompt="A red door")
    project.put(sound(80_000), "voice.wav")
    for text in (b"Buy <b>tea</b> now", b"Buy <b>tea</b> today"):
        project.put(text, "script.txt")

    page = visit()
    page.set_viewport_size({"width": width, "height": 800})

    page.locator("audio").evaluate("player => { player.muted = true; return player.play() }")
    for words, refs in (
        ("red", ["scene-10@v1"]),
        ("recorded", []),
        ("scene-1@v2", ["scene-1@v2"]),
        ("scene-1", ["scene-1@v1", "scene-1@v2", "scene-1@v3"]),
    ):
        page.fill("#filter", words)
        assert shown(page) == refs
    assert page.locator("audio").evaluate("player => player.paused")

    card(page, "scene-1@v1").locator(".enlarge").press("Enter")
    assert page.locator(".pane h3").all_inner_texts() == ["scene-1@v1", "scene-1@v3"]
    page.keyboard.press("ArrowRight")
    assert page.locator(".pane .prompt mark").all_inner_texts() == ["OPNE", "OPEM"]
    assert page.locator(".pane .prompt").first.inner_text() == f"{start}The sign reads OPNE"
    pictures = page.locator(".pane img")
    assert pictures.evaluate_all(
        "all => Promise.all(all.map(i => i.decode().then(() => i.naturalWidth)))"
    ) == [900, 900]
    left, right = (picture.bounding_box() for picture in pictures.all())
    assert left["y"] == right["y"] and left["width"] > width * 0.4
    assert left["x"] + left["width"] <= right["x"] <= width - right["width"]
    page.keyboard.press("Escape")

    page.fill("#filter", "")
    for ref in ("script@v1", "script@v2"):
        card(page, ref).locator(".compare").click()
    assert page.locator(".pane pre").first.inner_text() == "Buy <b>tea</b> now"
    assert page.locator(".pane pre mark").all_inner_texts() == ["now", "today"]


def test_the_best_score_comes_first_and_links_land_at_any_width(project, visit, source, no_syncs):
    scored(project, [0.5, 0.8, 0.6])
    project.put([source(f"line-{n}.txt", b"%d" % n) for n in range(130)], note="word " * 50)
    (project.root / "assets/line-0.txt").unlink()

    page = visit()

    assert "outputs/p.csv@v2" in page.inner_text(".tiles") and "$" not in page.inner_text(".tiles")
    assert page.locator(".curve circle").count() == 3
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(page.url.partition("#")[0])
        # Some browsers do not keep their place when what lies above it changes its height.
        page.add_style_tag(content="* { overflow-anchor: none }")
        for link in reversed(page.locator("nav a").all()):
            link.click()
            page.evaluate(FEW_FRAMES)
            assert 0 <= page.locator(link.get_attribute("href")).bounding_box()["y"] < 40
        for words in ("ralph-cas repair", "0.8"):
            box = page.locator("td", has_text=words).first.bounding_box()
            assert box["x"] + box["width"] <= width
        assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("width", [1280, 390])
def test_a_deletion_stands_out_and_folded_steps_open(project, visit, no_syncs, width):
    name = HOSTILE.replace("/", "")[:200]
    write(project, "data.csv", b"rows")
    project.adopt()
    for number in range(3):
        write(project, name, b"%d" % number)
        agent(project, "Edit", "")
    (project.root / "data.csv").unlink()
    agent(project, "Bash", "rm data.csv")

    page = visit()
    page.set_viewport_size({"width": width, "height": 800})
    page.click(".tiles .warning a")

    assert page.locator(".loss .deleted").all_inner_texts() == ["deleted data.csv"]
    assert not page.locator(".chronology pre").is_visible()
    page.click(".chronology summary")
    assert "step 3, Edit  changed <img src=x" in page.inner_text(".chronology pre")
    assert page.evaluate("window.hit") is None
    page.click(".loss button")
    assert page.evaluate("navigator.clipboard.readText()") == "ralph-cas undo 5"
    box = page.locator(".loss button").bounding_box()
    assert box["x"] + box["width"] <= width
