import pytest

import cas

from ..conftest import SAMPLES
from .places import versions, working_files

NAMES = sorted(each.name for each in SAMPLES.glob("*") if each.is_dir()) or ["absent"]


@pytest.mark.parametrize("name", NAMES)
def test_an_adopted_project_survives_push_and_clone(name, sample, other, folder):
    project = cas.Project(sample(name), warn=lambda text: None)
    kept = {each.path for each in project.adopt().files}
    project.push(folder.url)
    withheld = other.clone(folder.url).withheld
    assert other.verify().ok
    assert other.snapshot().changes == []
    ours, theirs = working_files(project), working_files(other)
    assert theirs.keys() - {"asset-manifest.json"} == kept - set(withheld)
    # A manifest may hold absolute paths.
    assert {path for path in theirs if theirs[path] != ours[path]} <= {"asset-manifest.json"}
    assert withheld or versions(other) == versions(project)
