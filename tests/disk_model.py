"""What a disk may hold after a kill or a loss of power, given a log of what was done to it."""

import json
from pathlib import PurePosixPath

FOLDER = None


class Disk:
    """A file's content is safe once it is synced, and a name once its folder is."""

    def __init__(self, store):
        self.store = PurePosixPath(store)
        self.visible, self.durable, self._synced = {}, {}, set()
        self.acknowledged = 0
        """The last epoch that the program was told is committed."""

    def _holds(self, path):
        return path.is_relative_to(self.store) and "jobs" not in path.relative_to(self.store).parts

    def replay(self, log):
        """Yields (rank, the path that was written or None) after each step that matters."""
        for rank, action, path, *rest in map(json.loads, log.read_text().splitlines()):
            path, written = PurePosixPath(path), None
            before = dict(self.visible), dict(self.durable)
            if action == "acknowledge":
                self.acknowledged = rest[0]
                yield rank, None
            elif action == "mkdir" and self._holds(path):
                self.visible[path] = FOLDER
            elif action == "sync_file":
                self._synced.add(path)
            elif action == "sync_folder":
                self.durable = {p: data for p, data in self.durable.items() if p.parent != path}
                self.durable |= {p: data for p, data in self.visible.items() if p.parent == path}
            elif action == "rename" and self._holds(path):
                self.visible = {p: d for p, d in self.visible.items() if not p.is_relative_to(path)}
            elif action == "rename" and self._holds(written := PurePosixPath(rest[0])):
                data = bytes.fromhex(rest[1])
                self.visible[written] = data, data if path in self._synced else b""
                yield rank, written
                continue
            if before != (self.visible, self.durable):
                yield rank, None

    def _files(self, entries, which):
        def is_reachable(path):
            return all(p in entries for p in path.parents if p.is_relative_to(self.store))

        return {
            str(path.relative_to(self.store)): data and data[which]
            for path, data in sorted(entries.items())
            if is_reachable(path)
        }

    def after_kill(self):
        return self._files(self.visible, 0)

    def after_power_loss(self, chance=None):
        """With `chance`, each name that was not synced may or may not have reached the disk."""
        entries = dict(self.durable)
        for path in sorted({*self.visible, *self.durable}):
            if chance is not None and chance.random() < 0.5:
                entries.pop(path, None)
                entries |= {path: self.visible[path]} if path in self.visible else {}
        return self._files(entries, 1)


def materialise(files, folder):
    for path, data in files.items():
        (folder / path).mkdir() if data is FOLDER else (folder / path).write_bytes(data)
    return folder
