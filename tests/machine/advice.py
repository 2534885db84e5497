"""A user who knows nothing of the store, and does only what its messages say."""

import os
import re
import shlex
import tempfile
from collections import Counter

from tests.by_hand import digest

# How often a user tries each remedy for one finding, or one command, before giving up.
PATIENCE = 3
MOST_REMEDIES = 60


class User:
    def __init__(self, clone, last_resort_first=False):
        """Where advice offers a choice, `last_resort_first` takes it from the other end."""
        self.clone = clone
        self.last_resort_first = last_resort_first

    def get_a_clean_verify(self):
        """Follow the fix of each problem, and then of each note, until `verify` has none."""
        clone, tries = self.clone, Counter()
        for _ in range(MOST_REMEDIES):
            verdict = clone.project.verify()
            findings = [*verdict.problems, *(note for note in verdict.notes if note.fix)]
            if not findings:
                assert verdict.ok
                return
            # Mending one thing may depend on another, so each finding gets its turn.
            finding = min(verdict.problems or findings, key=tries.__getitem__)
            clone.transcript.append(f"verify: {finding}")
            remedies = self._remedies(finding)
            if tries[finding] == PATIENCE * len(remedies):
                break
            for step in remedies[tries[finding] % len(remedies)].split(", then "):
                self._do(step, finding)
            tries[finding] += 1
        raise AssertionError(clone.explain(f"the advice for '{finding.kind}' leads nowhere"))

    def push(self):
        for _ in range(PATIENCE):
            self.get_a_clean_verify()
            if self.clone.run("push"):
                return
            if "a folder or prefix of its own" in self.clone.refusal[0]:
                self._start_another_remote()
            else:
                self._heed()
        raise AssertionError(self.clone.explain("push is refused whatever is done"))

    def _start_another_remote(self):
        self.clone.run("remote_rm", "origin")
        self.clone.run("remote_add", "origin", tempfile.mkdtemp(dir=self.clone.root.parent))

    def _remedies(self, finding):
        """The alternatives in a fix such as 'A if a remote has it; else B, or C'."""
        assert finding.fix, self.clone.explain(f"'{finding.kind}' comes with no advice")
        remedies = []
        for choice in finding.fix.split("; else "):
            alternatives = [re.sub(" if .*", "", each) for each in choice.split(", or ")]
            remedies += reversed(alternatives) if self.last_resort_first else alternatives
        return remedies

    def _do(self, step, finding):
        if step.startswith("ralph-cas "):
            self._type(step)
        elif step == "put the file again":
            self._put_again(finding)
        elif self._clear_the_way(step, finding.path) is None:
            raise AssertionError(self.clone.explain(f"nobody can follow '{step}'"))

    def _type(self, command, tried=()):
        """Run a command, and again each time that something was cleared out of its way."""
        verb, arguments, options = self._parse(command)
        for _ in range(MOST_REMEDIES):
            self.clone.run(verb, *arguments, **options)
            if not self._heed((*tried, command)):
                return

    def _heed(self, tried=()):
        """Do what the last command's messages ask. Returns whether its way was cleared."""
        lines = self.clone.warnings + self.clone.refusal
        cleared = [self._clear_the_way(line.split("; ")[-1], line.split()[0]) for line in lines]
        named = re.findall(r"`(ralph-cas [^`]+)`", "\n".join(self.clone.refusal))
        if named and not any(cleared) and named[0] not in (*tried, "ralph-cas verify"):
            self._type(named[0], tried)
        return any(cleared)

    def _parse(self, command):
        match shlex.split(command)[1:]:
            case ["repair" | "snapshot" | "pull" | "adopt" as verb]:
                return verb, [], {}
            case ["pull" | "push" as verb, "--join" | "--check" | "--partial" as flag]:
                return verb, [], {flag.removeprefix("--"): True}
            case ["repair", "--accept", log, "--reason", _]:
                return "accept", [self.clone.root / log, "as advised"], {}
            case ["purge", ref] | ["purge", ref, "--yes"]:
                return "purge", [ref], {"yes": True}
        raise AssertionError(self.clone.explain(f"nobody can follow '{command}'"))

    def _clear_the_way(self, step, subject):
        """Returns whether there was anything to do, or None if the step is not of this kind."""
        if found := re.fullmatch(r"move (\S+) away", step):
            path = subject if found[1] == "it" else found[1]
            return os.path.lexists(self.clone.root / path) and bool(self.clone.move_away(path))
        if found := re.fullmatch(r"replace the symlink (\S+) by the folder that it leads to", step):
            if was_link := (link := self.clone.root / found[1]).is_symlink():
                folder = link.resolve()
                link.unlink()
                folder.rename(link)
            return was_link
        return None

    def _put_again(self, finding):
        """The finding names the lost bytes by a reference or by the start of their hash."""
        words = re.findall(r"[^\s,]+", finding.detail)
        wanted = tuple(self.clone.numbers.get(word, word) for word in words if len(word) > 3)
        for content in self.clone.known_bytes.values():
            if digest(content).startswith(wanted):
                self.clone.run("put", content, "originals", ext=".bin")
