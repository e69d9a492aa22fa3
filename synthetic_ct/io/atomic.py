from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder whose files move into ``folder`` only if the block succeeds."""
    home = folder if folder.is_dir() else folder.parent
    home.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=home, prefix=".partial-") as scratch:
        staged = Path(scratch, "files")
        staged.mkdir()
        yield staged
        if home == folder:
            for file in list(staged.iterdir()):
                file.replace(folder / file.name)
        else:
            staged.rename(folder)
