"""The logs that the tools keep, by name and by the type of their entries."""

import os

from ..model.errors import NotFound
from ..tools import ToolLog, all_logs

VIEWS = "logs/views"
# In the order in which entries of the same time are listed.
LOGS = {log.names[0]: log.path for log in all_logs()}
ALIASES = {name: log.path for log in all_logs() for name in log.names}
# Each of these logs holds entries of one type. In the others, every entry states its own.
TYPE_OF_LOG = {log.path: log.type for log in all_logs() if log.type}
LOG_OF_TYPE = {type_name: path for path, type_name in TYPE_OF_LOG.items()}
FILE_KEYS = [log.file_key for log in all_logs() if log.file_key]

# The logs that the reports draw on.
GENERATIONS = LOG_OF_TYPE["generation"]
PROMPTS = LOG_OF_TYPE["user-prompt"]
USER_ASSETS = LOG_OF_TYPE["user-asset"]
LOOP_METRICS = LOG_OF_TYPE["loop"]
EXPERIMENTS = next(log.path for log in all_logs() if not log.type)


def log_for(type_name: str) -> ToolLog | None:
    """The log that takes new entries of this type. It loads no more schemas than it must."""
    for log in sorted(all_logs(), key=lambda log: log.type != type_name):
        if log.schemas and log.type in (type_name, None) and type_name in log.schemas().by_type:
            return log
    return None


def root_for(path: str, start: str) -> str:
    """The folder in which to append to a log. Some tools look upward for a folder of their own."""
    made_by = next(log.made_by for log in all_logs() if log.path == path)
    folder, own = start, os.path.dirname(path)
    while made_by and not os.path.isdir(f"{folder}/{own}"):
        if folder == (parent := os.path.dirname(folder)):
            raise NotFound(f"there is no {own}/ in or above {start}; run `{made_by}`")
        folder = parent
    return folder
