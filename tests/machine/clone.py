"""One copy of a shared project, and every version number that its user has been shown."""

import shutil
import tempfile

import cas


class Clone:
    def __init__(self, root, known_bytes):
        self.root = root
        self.known_bytes = known_bytes  # By digest: the originals that a user could put again.
        self.warnings, self.refusal = [], []  # The lines that the last command printed.
        self.project = cas.Project(root, warn=self.warnings.append)
        self.numbers = {}  # The digest that each reference, such as `s@v2`, has stood for.
        self.moved_away = {}  # Where each working path was last moved to.
        self.transcript = []
        self._shown = {}  # What `show` gave for each row of `ls`, since it is slow to ask.

    def run(self, verb, *arguments, **options):
        """Run a command, and return whether it was done. An error that is no refusal fails."""
        self.warnings.clear()
        result, self.refusal = None, []
        try:
            result = getattr(self.project, verb)(*arguments, **options)
        except cas.CasError as error:
            self.refusal = [str(error), *getattr(error, "__notes__", ())]
        warned = list(self.warnings)
        said = warned + self.refusal
        self.transcript.append(f"{verb} {arguments or ''!s:.80} {options or ''} {said or ''}")
        if verb in ("pull", "repair"):  # These can change earlier versions under an equal row.
            self._shown.clear()
        if verb == "pull" and result:
            self.follow_renumbering(result)
        self.note_numbers({version.ref: version.blake3 for version in self.versions()})
        self.warnings[:] = warned  # Looking at the versions may have added some.
        return not self.refusal

    def follow_renumbering(self, pulled):
        moved = {move.new: self.numbers.pop(move.old, None) for move in pulled.renumbered}
        # A version whose record was lost cannot move, so the join can only say who has its number.
        for note in pulled.notes:
            if "a record that was lost here" in note:
                self.numbers.pop(note.split()[0], None)
        self.note_numbers({ref: digest for ref, digest in moved.items() if digest})

    def note_numbers(self, shown):
        for ref, digest in shown.items():
            before = self.numbers.setdefault(ref, digest)
            assert before == digest, self.explain(f"{ref} has named two contents")

    def versions(self):
        """Every version that `ls` and `show` give. A damaged store may refuse to give any."""
        try:
            rows = {repr(item): item.name for item in self.project.ls()}
        except (cas.Damaged, cas.NotFound):
            return []
        self._shown = {
            row: self._shown.get(row) or self.project.show(name).versions
            for row, name in rows.items()
        }
        return [version for versions in self._shown.values() for version in versions]

    def explain(self, failure):
        return "\n  ".join([f"{failure}, in '{self.root.name}' after:", *self.transcript[-14:]])

    def read(self, path):
        return (self.root / path).read_bytes() if (self.root / path).is_file() else None

    def write(self, path, content, mode="wb"):
        """Write as another program would, which gives up where a file or folder is in its way."""
        target = self.root / path
        if target.is_dir() or any(folder.is_file() for folder in target.parents):
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists():
            target.chmod(0o644)
        with open(target, mode) as file:
            file.write(content)

    def remove(self, path):
        if (target := self.root / path).is_dir():
            shutil.rmtree(target)
        elif target.exists():
            target.unlink()

    def move_away(self, path):
        """Move a file or folder out of the project, and return where it went."""
        attic = tempfile.mkdtemp(dir=self.root.parent)
        self.transcript.append(f"move {path} away")
        return (self.root / path).rename(f"{attic}/kept")

    def working_files(self):
        tops = [self.root / top for top in ("assets", "notes")]
        found = (path for top in tops if top.is_dir() for path in top.rglob("*") if path.is_file())
        return sorted(str(path.relative_to(self.root)) for path in found)
