"""Find cases laid out as ``CASES/<case>/{mr,ct,body,contour}.<suffix>``."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from monai.data import MetaTensor

from synthetic_ct.errors import InputError
from synthetic_ct.io import SUFFIXES, read_ct, read_mask, read_mr

_READERS = {"mr": read_mr, "ct": read_ct, "body": read_mask, "contour": read_mask}
_NOT_CASES = {"overviews", "__MACOSX"}  # from SynthRAD downloads, and from zips made on a Mac


@dataclass(frozen=True)
class Case:
    """One scan session: a folder of images named for their roles, or a lone MR file."""

    name: str
    path: Path

    def find(self, role: str) -> Path | None:
        if self.path.is_file():
            return self.path if role == "mr" else None
        files = sorted(file for file in self.path.iterdir() if image_stem(file).lower() == role)
        if len(files) > 1:
            raise InputError(f"{self.path} has both {files[0].name} and {files[1].name}; keep one")
        return files[0] if files else None

    def read(self, role: str) -> MetaTensor:
        file = self.find(role)
        if file is None:
            raise InputError(f"{self.path} has no {role} image ({role} + {', '.join(SUFFIXES)})")
        return _READERS[role](file)


class Cases:
    """The cases in ``dataset_dir``, which may also be one case or one MR file. Nothing is read until used."""

    def __init__(self, dataset_dir: str | Path | None, *, output_dir: str | Path | None = None) -> None:
        self.dataset_dir = dataset_dir
        self.output_dir = output_dir

    def __iter__(self) -> Iterator[Case]:
        return iter(self._cases)

    def __len__(self) -> int:
        return len(self._cases)

    def __getitem__(self, index: int) -> Case:
        return self._cases[index]

    @cached_property
    def _cases(self) -> list[Case]:
        if not self.dataset_dir:
            raise InputError("no cases were given: set --dataset_dir")
        root = Path(self.dataset_dir).expanduser()
        if not root.exists():
            raise InputError(f"dataset_dir {root} does not exist")
        if root.is_file():
            return [Case(_name_of_file(root), root)]
        if (whole := Case(root.resolve().name, root)).find("mr"):
            return [whole]
        output_dir = Path(self.output_dir).expanduser().resolve() if self.output_dir else None
        cases = [
            Case(folder.name, folder)
            for folder in sorted(root.iterdir())
            if folder.is_dir() and folder.resolve() != output_dir
            if not folder.name.startswith(".") and folder.name not in _NOT_CASES
        ]
        if not cases:
            raise InputError(
                f"{root} has no cases: each is a folder with an mr image ({', '.join(SUFFIXES)})"
            )
        return cases


def image_stem(file: Path) -> str:
    """A file's name without its image suffix, or nothing if it has none."""
    return next((file.name[: -len(suffix)] for suffix in SUFFIXES if file.name.lower().endswith(suffix)), "")


def _name_of_file(file: Path) -> str:
    stem = image_stem(file)
    if not stem.strip("."):
        raise InputError(f"{file} is not an image that can be read ({', '.join(SUFFIXES)})")
    return file.absolute().parent.resolve().name or stem if stem.lower() == "mr" else stem
