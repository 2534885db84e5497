"""Finding the projects of a Ralphy workspace."""

import glob
import os

from ..model.errors import NotFound, Rejected

_PLACES = ("workspace/projects", ".ralphy/workspaces/*/projects")


def ralphy_projects(folder: str, ids: str = "*") -> list[str]:
    """The projects of the workspace whose top is `folder`, by a glob for their ids."""
    patterns = (f"{glob.escape(folder)}/{place}/{ids}/" for place in _PLACES)
    return sorted(os.path.realpath(match) for each in patterns for match in glob.glob(each))


def find_ralphy_project(project_id: str) -> str:
    """The project of that id in the nearest Ralphy workspace at or above the current folder."""
    folder = os.getcwd()
    while True:
        found = ralphy_projects(folder, glob.escape(project_id))
        if len(found) == 1:
            return found[0]
        if found:
            raise Rejected(f"{project_id} is in several workspaces; give one of {', '.join(found)}")
        if folder == os.path.dirname(folder):
            raise NotFound(f"{project_id} is neither a folder nor the id of a Ralphy project")
        folder = os.path.dirname(folder)
