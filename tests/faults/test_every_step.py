from dataclasses import replace

import pytest

from .drills import Drill
from .faulty_disk import FAULTS
from .scenarios import SCENARIOS, repair


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_step_fails_once(name, base):
    drill = Drill(SCENARIOS[name], base)
    for fault in FAULTS:
        drill.fail_each_step(fault)


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_power_fails_at_every_step(name, base):
    Drill(SCENARIOS[name], base).cut_power_at_each_step()


def test_repair_leaves_a_clean_store_wherever_a_redaction_was_cut_off(base):
    drill = Drill(replace(SCENARIOS["redact"], first_aid=repair), base)
    drill.cut_power_at_each_step()
    drill.fail_each_step("crash")
