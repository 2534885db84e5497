import pytest

pytest.register_assert_rewrite("tests.machine.world", "tests.machine.commands")
