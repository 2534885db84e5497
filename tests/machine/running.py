"""Running a state machine: the same short way in the suite, or for longer with a fresh seed."""

import os

from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import run_state_machine_as_test


def run_machine(machine, *, examples, steps):
    longer = int(os.environ.get("MACHINE_EXAMPLES", 0))
    run_state_machine_as_test(
        machine,
        settings=settings(
            max_examples=longer or examples,
            stateful_step_count=steps,
            derandomize=not longer,
            database=None,
            deadline=None,
            phases=[Phase.generate, Phase.shrink] if longer else [Phase.generate],
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        ),
    )
