import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def replacing(folder: Path, *, stale: Sequence[str] = (), durable: bool = False) -> Iterator[Path]:
    """Yield a scratch folder whose entries move into ``folder`` only if the block succeeds.

    Each replaces the whole of an entry of the same name. Those named in ``stale`` go in any case.
    ``durable`` files reach the disk first, so that they survive a power cut too.
    """
    home = folder if folder.is_dir() else folder.parent
    home.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=home, prefix=".partial-") as scratch:
        staged = Path(scratch, "staged")
        staged.mkdir()
        yield staged
        for file in staged.iterdir() if durable else ():
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())
        if home != folder:
            staged.rename(folder)
            return
        new = {entry.name for entry in staged.iterdir()}
        for name in new.union(stale):
            old = folder / name
            if old.is_dir() or (old.exists() and name not in new):
                old.rename(Path(scratch, f"old-{name}"))
            if name in new:
                (staged / name).replace(old)
