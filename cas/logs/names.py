"""The logs that the neighbouring tools keep, and the type of entry in each."""

import os

GENERATIONS = "logs/generations.jsonl"
PROMPTS = "logs/user-prompts.jsonl"
USER_ASSETS = "logs/user-assets.jsonl"
ML_RALPH_FOLDER = ".ml-ralph"
ML_RALPH = f"{ML_RALPH_FOLDER}/log.jsonl"
LOOP_METRICS = ".ralph/logs/metrics.jsonl"
VIEWS = "logs/views"

RALPHY_LOGS = {"generation": GENERATIONS, "user-prompt": PROMPTS, "user-asset": USER_ASSETS}
# Lines of the other logs say their own type.
TYPE_OF_LOG = {log: name for name, log in RALPHY_LOGS.items()} | {LOOP_METRICS: "loop"}
# In the order that breaks a tie in time, which for Ralphy's three is Ralphy's own.
LOGS = {
    "user-prompts": PROMPTS,
    "user-assets": USER_ASSETS,
    "generations": GENERATIONS,
    "ml-ralph": ML_RALPH,
    "metrics": LOOP_METRICS,
}
ALIASES = {"prompts": PROMPTS, "assets": USER_ASSETS}


def find_ml_ralph(start: str) -> str | None:
    """The nearest folder at or above `start` that holds .ml-ralph/."""
    folder = os.path.realpath(start)
    while not os.path.isdir(f"{folder}/{ML_RALPH_FOLDER}"):
        if folder == (parent := os.path.dirname(folder)):
            return None
        folder = parent
    return folder
