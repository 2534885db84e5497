"""The types that the methods of `Project` return.

Import them from here, since the modules that define them may move. This loads most of the
library, so the library itself imports it only for type checking.
"""

from .capture.adopt import Adoption
from .capture.hook_setup import SettingsFile
from .capture.restore import Restored
from .capture.run import Run
from .capture.snapshot import Snapshot
from .logs.entries import Entry
from .logs.generation import Call
from .logs.reading import Row
from .logs.views import View
from .model.state import Rescue
from .reconcile.findings import Finding, Verdict
from .reconcile.repair import Repair
from .remote.join import Renumbered
from .remote.pull import Pulled
from .remote.push import Pushed
from .remote.remotes import Remote
from .report.audit import Audit
from .report.cost import Cost, CostGroup
from .report.diff import Diff
from .report.disk_use import DiskUse
from .report.search import Match
from .report.show import Details
from .report.step_diff import FileDiff
from .slots.get import Written
from .slots.listing import Item
from .slots.move import Moved
from .slots.promote import Tag
from .slots.purge import Purge
from .slots.put import Stored
from .slots.redact import Redaction
from .slots.remove import Removed
from .steps.history import HistoryStep
from .steps.status import Status
from .steps.undo import Undone
from .store.protected import Protected

__all__ = [
    "Adoption",
    "Audit",
    "Call",
    "Cost",
    "CostGroup",
    "Details",
    "Diff",
    "DiskUse",
    "Entry",
    "FileDiff",
    "Finding",
    "HistoryStep",
    "Item",
    "Match",
    "Moved",
    "Protected",
    "Pulled",
    "Purge",
    "Pushed",
    "Redaction",
    "Remote",
    "Removed",
    "Renumbered",
    "Repair",
    "Rescue",
    "Restored",
    "Row",
    "Run",
    "SettingsFile",
    "Snapshot",
    "Status",
    "Stored",
    "Tag",
    "Undone",
    "Verdict",
    "View",
    "Written",
]
