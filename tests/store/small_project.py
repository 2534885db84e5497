"""One small project with something of every kind in it."""

from .looking import CALL, PROMPTS, append, overwrite, put_all

LONG_LINE = b'{"text":"%b"}\n' % (b"long " * 14_000)
RESCUED = b"painted over"
VERSIONS = {
    "s@v1": b"first take",
    "s@v2": b"second take",
    "s@best": b"second take",
    "s@v3": b"third take",
    "s@v4": b"third take",
    "twin@v1": b"first take",
    "voice/clip@v2": b"forced out",
    "voice/clip@v3": b"spoken",
    "plan.md@v1": b"- [ ] draft",
    "plan.md@v2": b"- [x] draft",
}


def build(project):
    put_all(project, b"first take", b"second take", b"third take")
    project.promote("s", 1)
    project.tag("s@v2", "best")
    put_all(project, b"first take", slot="twin")
    project.put(b"purged", "voice/clip", ext="wav")
    project.put(b"forced out", "voice/clip", ext="mp3")
    project.put(b"spoken", "voice/clip", force_overwrite=True, note="slower", log=CALL)
    project.purge(["voice/clip@v1"], yes=True)
    overwrite(project.root / "plan.md", b"- [ ] draft")
    project.track("/plan.md", required=True)
    overwrite(project.root / "plan.md", b"- [x] draft")
    project.log("user-prompt", {"text": "warmer"})
    append(project.root / PROMPTS, LONG_LINE)
    project.snapshot()
    project.log("user-prompt", {"text": "colder"})
    overwrite(project.root / "assets/s.v2.png", RESCUED)
    project.repair()
