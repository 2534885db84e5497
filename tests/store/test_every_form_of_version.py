"""Every command that takes a version takes it in every form."""

import json

import pytest
from blake3 import blake3

import cas
from tests.by_hand import write

pytestmark = pytest.mark.usefixtures("no_syncs")
SLOT, FILE = "scenes/hall", "outputs/p.csv"
PATHS = {SLOT: "assets/scenes/hall.png", FILE: FILE}


def take(name, number):
    return f"take {number} of {name}\n".encode()


def digest(name, number=2):
    return blake3(take(name, number)).hexdigest()


# Each of these means version 2 of 3.
FORMS = {
    SLOT: ["hall@v2", "assets/scenes/hall.png@v2", "assets/scenes/hall.v2.png"],
    FILE: [f"./{FILE}@v2"],
}
ALONE = {name: ["v2", "2", "chosen", "best", digest(name)[:8]] for name in FORMS}
for name, forms in FORMS.items():
    forms += [f"{name}@{which}" for which in (*ALONE[name], "=v2")]
    forms += [digest(name), digest(name)[:8].upper()]


def after_setting(command):
    def act(project, name, ref):
        command(project, name, ref)
        chosen = (project.root / PATHS[name]).read_bytes()
        project.restore(name, at=3)
        return blake3(chosen).hexdigest()

    return act


def tag(project, name, ref):
    project.tag(ref, "seen")
    tagged = blake3(project.get(f"{name}@seen")).hexdigest()
    project.tag(ref, "seen", delete=True)
    return tagged


def put_from(project, name, ref):
    project.put(ref.encode(), "made.txt", inputs=[ref])
    return project.show("made").made_from[0].blake3


def purge(project, name, ref):
    with pytest.raises(cas.Rejected, match=f"{name}@v2 is tagged chosen"):
        project.purge(ref)
    return digest(name)


# Each gives the hash of the version that it acted on.
COMMANDS = {
    "get": lambda project, _, ref: blake3(project.get(ref)).hexdigest(),
    "show": lambda project, _, ref: project.show(ref).blake3,
    "diff": lambda project, name, ref: project.diff(ref, name).old.blake3,
    "tag": tag,
    "put --from": put_from,
    "purge": purge,
    "promote": after_setting(lambda project, _, ref: project.promote(ref)),
    "promote SLOT": after_setting(lambda project, name, ref: project.promote(name, ref)),
    "restore": after_setting(lambda project, _, ref: project.restore(ref)),
    "restore --at": after_setting(lambda project, name, ref: project.restore(name, at=ref)),
}


@pytest.fixture
def film(project):
    contract = {"metric": "auc", "direction": "max"}
    write(project.root, {".ml-ralph/eval/contract.json": json.dumps(contract)})
    project.track(FILE)
    for number, mean in enumerate([0.5, 0.8, 0.2], 1):
        project.put(take(SLOT, number), f"{SLOT}.png")
        write(project.root, {FILE: take(FILE, number).decode()})
        for path in PATHS.values():
            score = {"eval_id": f"{path}{number}", "candidate": path, "mean": mean}
            with open(project.root / ".ml-ralph/log.jsonl", "a") as log:
                hashed = {"blake3": blake3((project.root / path).read_bytes()).hexdigest()}
                print(json.dumps({"type": "eval"} | score | hashed), file=log)
        project.snapshot()
    for name in FORMS:
        project.tag(f"{name}@v2", "chosen")
    return project


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_takes_a_version_in_every_form(film, command):
    for name in [SLOT] if command.startswith("promote") else FORMS:
        forms = FORMS[name] + (ALONE[name] if command in ("promote SLOT", "restore --at") else [])
        for ref in forms:
            # To restore a .vN file is to put that file back, which leaves the current one alone.
            is_own_file = command == "restore" and ref.endswith(".v2.png")
            expected = digest(name, 3 if is_own_file else 2)
            assert COMMANDS[command](film, name, ref) == expected, ref


def test_a_hash_or_a_version_that_could_mislead_is_refused(film):
    film.put(take(SLOT, 2), "twin.png")
    head = film.verify().head
    for act in (film.promote, film.restore, lambda ref: film.tag(ref, "seen")):
        with pytest.raises(cas.Rejected, match=f"could be {SLOT}@v2 or twin@v1"):
            act(digest(SLOT))
    for other in (digest(FILE), f"{FILE}@v2", "twin@v1"):
        with pytest.raises(cas.Rejected):
            film.promote(SLOT, other)
        with pytest.raises(cas.Rejected):
            film.restore(SLOT, at=other)
    with pytest.raises(cas.NotFound, match="no tag 'best'"):
        film.restore("twin", at="best")
    with pytest.raises(cas.Rejected, match="for several"):
        film.restore([SLOT, FILE], at="best")
    assert film.verify().head == head
