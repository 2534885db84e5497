"""Real processes, forked from the test so that they start in a millisecond."""

import json
import os
import traceback

NOBODY = 65534


class Child:
    """Runs `work`, whose result must be JSON. With `as_user`, never as root."""

    def __init__(self, work, *, as_user=False):
        self._reading, writing = os.pipe()
        self.pid = os.fork()
        if self.pid:
            os.close(writing)
            return
        try:
            if as_user and os.geteuid() == 0:
                os.setgroups([])
                os.setgid(NOBODY)
                os.setuid(NOBODY)
            with open(writing, "w") as pipe:
                try:
                    json.dump({"result": work()}, pipe)
                except BaseException:
                    json.dump({"error": traceback.format_exc()}, pipe)
        finally:
            os._exit(0)

    def result(self):
        with open(self._reading) as pipe:
            outcome = json.load(pipe)
        os.waitpid(self.pid, 0)
        assert "error" not in outcome, outcome["error"]
        return outcome["result"]
