"""One module is enough to support another tool."""

import json
import subprocess
import sys

from tests.by_hand import write

KILN = """
from cas.model.settings import Rule
from cas.tools import Tool, ToolLog


def schemas():
    from cas.tools.formats.field_types import Fields, Schemas, Text

    class Firing(Fields):
        pot: Text

    return Schemas({"firing": Firing})


class Kiln(Tool):
    name = "kiln"
    markers = ("kiln.toml",)
    logs = (ToolLog("firings.jsonl", "firings", type="firing", schemas=schemas, file_key="pot"),)
    secret_prefixes = ("kiln_login",)

    def rules(self):
        return [Rule("log", ["/firings.jsonl"]), Rule("tracked", ["/glazes/"])]


TOOL = Kiln()
"""
WITH_KILN = """
import sys, cas.tools
cas.tools.__path__.append(sys.argv.pop(1))
from ralph_cas_cli.main import main
main()
"""


def test_a_new_tool_is_adopted_logged_and_kept_from_leaking(tmp_path):
    root = tmp_path / "pottery"
    write(tmp_path, {"tools/kiln.py": KILN})
    write(root, dict.fromkeys(["kiln.toml", "glazes/blue", "glazes/kiln_login", "jug"], "x"))
    write(root, {"firings.jsonl": '{"pot": "jug"}\n'})

    def run(*arguments):
        command = [sys.executable, "-c", WITH_KILN, tmp_path / "tools", *arguments]
        return subprocess.run(command, cwd=root / "glazes", capture_output=True, text=True)

    adopted = json.loads(run("adopt", "--json").stdout)
    assert adopted["tools"] == ["kiln"]
    kept = {each["path"] for each in adopted["files"] if each["treat"] != "private"}
    assert kept == {"firings.jsonl", "glazes/blue", "jug", "kiln.toml"}
    assert "pot: missing" in run("log", "firing", "{}").stderr
    assert run("log", "firing", '{"pot": "bowl"}').returncode == 0
    assert "bowl" in run("log", "firings", "--json").stdout
