"""The public face: one method a verb, each of which only delegates."""

from .verbs.capture import CaptureVerbs
from .verbs.checks import CheckVerbs
from .verbs.logs import LogVerbs
from .verbs.remotes import RemoteVerbs
from .verbs.reports import ReportVerbs
from .verbs.running import RunVerbs
from .verbs.slots import SlotVerbs
from .verbs.space import SpaceVerbs


class Project(
    SlotVerbs, CheckVerbs, LogVerbs, CaptureVerbs, RunVerbs, ReportVerbs, SpaceVerbs, RemoteVerbs
):
    """The project in the folder `root`. Safe to share between threads."""
