"""push and clone against one MinIO, beside DVC and restic."""

import shlex
import sys
from dataclasses import dataclass

from tests.remote import minio

from .measure import CHOSEN, RALPH_CAS, discard, median, print_table, timed, turns, write_random
from .peers import OURS, PYTHON, peers

_OURS, _DVC = shlex.quote(RALPH_CAS), f"{shlex.quote(PYTHON)} -m dvc"


@dataclass
class Steps:
    """Lines of shell, where $URL is the remote. `clone` fills the folder ../clone."""

    before_push: str
    push: str
    before_clone: str
    clone: str


STEPS = {
    "ralph-cas": Steps(
        f"{_OURS} adopt && {_OURS} remote add origin $URL",
        f"{_OURS} push",
        "true",
        f"{_OURS} clone $URL ../clone",
    ),
    "DVC": Steps(
        f"{_DVC} add -q assets && {_DVC} remote add -d origin $URL"
        f" && {_DVC} remote modify origin endpointurl $AWS_ENDPOINT_URL",
        f"{_DVC} push -q",
        # What git would have brought.
        "mkdir -p ../clone/.dvc && cp assets.dvc ../clone && cp .dvc/config ../clone/.dvc",
        f"cd ../clone && {_DVC} pull -q",
    ),
    "restic": Steps(
        "true",
        "restic backup -q assets",
        "rm -rf ../home/.cache",
        "restic restore -q latest --target ../clone",
    ),
}


def run(folder, scale, runs):
    if not minio.binary():
        print("MinIO is not installed, so remotes are left out", file=sys.stderr)
        return
    tools = [OURS, *(tool for tool in peers() if tool.name in STEPS)]
    media, small = max(1, round(50 * scale)), max(1, round(10_000 * scale))
    cases = {
        "media": (f"{media * 20:,} MB in {media} files", media, 20_000_000),
        "small": (f"{small:,} files of 4 kB", small, 4000),
    }
    rows = []
    with minio.running(folder / "minio") as server:
        for case, count, size in (cases[each] for each in cases if CHOSEN.has_case(each)):
            for number in range(count):
                write_random(folder / f"data/{number // 100}/{number}.png", size)
            timings = {tool.name: [] for tool in tools}
            for turn, (tool, counts) in enumerate(turns(tools, runs)):
                steps = _once(tool, folder, server.port, f"{size}-{turn}")
                timings[tool.name] += [steps] * counts
            floors = [_two_copies(folder) for _ in range(runs)]
            discard(folder / "data")
            for step, name in enumerate(("push", "push again", "clone")):
                medians = {t: median([run[step] for run in each]) for t, each in timings.items()}
                if name == "clone":
                    medians["cp twice, no network"] = median(floors)
                ours = medians[OURS.name].seconds
                rows += [
                    (
                        case,
                        name,
                        tool,
                        f"{m.seconds:.2f}",
                        f"{m.seconds / ours:.1f}",
                        int(m.peak_mb),
                    )
                    for tool, m in medians.items()
                ]
    header = ("Case", "Step", "Tool", "Seconds", "Times ralph-cas", "Peak MB")
    print_table("Push and clone, against MinIO on this machine", header, rows)


def _two_copies(folder):
    """What the disk alone takes for a clone's working files and vault."""
    timed("mkdir copies && sync", folder)
    timing = timed("cp -r data copies/one & cp -r data copies/other && wait $! && sync", folder)
    discard(folder / "copies")
    return timing


def _once(tool, folder, port, prefix):
    steps, work = STEPS[tool.name], folder / "tool/work"
    env = tool.prepare(folder / "tool") | minio.environment(port)
    env["URL"] = f"s3://{minio.BUCKET}/{prefix}"
    env["RESTIC_REPOSITORY"] = f"s3:{env['AWS_ENDPOINT_URL']}/{minio.BUCKET}/{prefix}"
    start = "restic init -q && " if tool.name == "restic" else ""
    timed(f"{start}cp -r ../../data/. assets && {steps.before_push} && sync", work, env)
    pushes = [timed(steps.push, work, env) for _ in range(2)]
    timed(f"{steps.before_clone} && sync", work, env)
    clone = timed(f"{steps.clone} && sync", work, env)
    timed("diff -r ../../data ../clone/assets", work)
    discard(folder / "tool")
    client = minio.client(port, prefix)
    client.delete([each["path"] for page in client.list() for each in page])
    return *pushes, clone
