"""Finding a Ralphy project by its id."""

import glob
import os

from ..model.errors import NotFound, Rejected

_PLACES = ("workspace/projects", ".ralphy/workspaces/*/projects")


def find_ralphy_project(project_id: str) -> str:
    """The project of that id in the nearest Ralphy workspace at or above the current folder."""
    folder = os.getcwd()
    while True:
        patterns = (
            f"{glob.escape(folder)}/{place}/{glob.escape(project_id)}/" for place in _PLACES
        )
        found = sorted(match for pattern in patterns for match in glob.glob(pattern))
        if len(found) == 1:
            return os.path.realpath(found[0])
        if found:
            raise Rejected(f"{project_id} is in several workspaces; give one of {', '.join(found)}")
        if folder == os.path.dirname(folder):
            raise NotFound(f"{project_id} is neither a folder nor the id of a Ralphy project")
        folder = os.path.dirname(folder)
