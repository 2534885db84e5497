import pytest

import cas

from ..conftest import SAMPLES
from ..internals import state_of
from .places import working_files

NAMES = sorted(each.name for each in SAMPLES.glob("*") if each.is_dir()) or ["absent"]


def versions(project, withheld):
    """Each version's digest, and its bytes unless they are withheld."""
    state = state_of(project.root)
    return {
        (name, take.version): (
            take.blake3,
            name in withheld or project.get(f"{name}@v{take.version}"),
        )
        for name, series in {**state.slots, **state.files}.items()
        for take in series.versions
    }


@pytest.mark.parametrize("name", NAMES)
def test_an_adopted_project_survives_push_and_clone(name, sample, other, folder):
    project = cas.Project(sample(name), warn=lambda text: None)
    kept = {each.path for each in project.adopt().files}
    project.push(folder.url)
    withheld = other.clone(folder.url).withheld
    assert other.verify().ok
    assert other.snapshot().changes == []
    ours, theirs = working_files(project), working_files(other)
    assert all(path.rpartition("/")[2].startswith(".ralphrc") for path in withheld)
    assert theirs.keys() - {"asset-manifest.json"} == kept - set(withheld)
    # A manifest may hold absolute paths.
    assert {path for path in theirs if theirs[path] != ours[path]} <= {"asset-manifest.json"}
    assert versions(other, withheld) == versions(project, withheld)
    for path in withheld:
        assert project.get(path) == ours[path][0]
        with pytest.raises(cas.CasError):
            other.get(path)
