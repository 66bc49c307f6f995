"""The errors that a user can cause, and can mend."""


class ExtforgeError(Exception):
    """Its message names the cause and the place, and needs no traceback."""


class ModuleError(ExtforgeError):
    """A module that cannot be read, or is no module."""


class StoreError(ExtforgeError):
    """A store that cannot be opened or written."""


class DamageError(StoreError):
    """A stored file that is not what its checkpoint says."""


class RankError(ExtforgeError):
    """A failure on one rank, as every rank sees it."""


class Stopped(ExtforgeError):
    """A signal ended the run after a checkpoint. The same call goes on from there."""


class Irreproducible(DamageError):
    """A damaged record, at (n, s) = `args`, that comes out differently when computed again."""
