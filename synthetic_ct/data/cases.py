"""Find the cases in a folder."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from synthetic_ct.data.case import Case, Choices, image_stem, role_of
from synthetic_ct.data.roles import ROLES
from synthetic_ct.errors import InputError
from synthetic_ct.io import SUFFIXES
from synthetic_ct.io.dicom.folder import DicomFolder, dicom_files

_NOT_CASES = {"overviews", "__MACOSX"}  # from SynthRAD downloads, and from zips made on a Mac


class Cases:
    """The cases in ``dataset_dir``, which may also be one case, one MR file or a scanner's export.

    Nothing is read until they are used. ``choices`` are the fields of ``Choices``.
    """

    def __init__(
        self, dataset_dir: str | Path | None, *, output_dir: str | Path | None = None, **choices: Any
    ) -> None:
        self.dataset_dir = dataset_dir
        self.output_dir = output_dir
        self.choices = Choices(**choices)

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
        paths = self._paths(root)
        cases = [
            self._case(path, number, keep_headers=len(paths) == 1) for number, path in enumerate(paths, 1)
        ]
        names = [case.name for case in cases]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise InputError(f"two folders hold the same MR series, {twice}; keep one")
        return cases

    def _paths(self, root: Path) -> list[Path]:
        if root.is_file() or self._is_case(root):
            return [root]
        output_dir = Path(self.output_dir).expanduser().resolve() if self.output_dir else None
        folders = [
            folder
            for folder in sorted(root.iterdir())
            if folder.is_dir() and folder.resolve() != output_dir
            if not folder.name.startswith(".") and folder.name not in _NOT_CASES
        ]
        if _has_dicom(root) and not any(self._is_case(folder) for folder in folders):
            patients = [DicomFolder(first).patients for folder in folders if (first := _has_dicom(folder))]
            is_loose = any(
                _has_dicom(entry) for entry in root.iterdir() if entry.is_file() and entry.name != "DICOMDIR"
            )
            is_one_each = len(set().union(*patients)) == len(patients) > 1
            return (
                [folder for folder in folders if _has_dicom(folder)]
                if is_one_each and not is_loose
                else [root]
            )
        if not folders:
            raise InputError(
                f"{root} has no cases: each is a folder with an mr image ({', '.join(SUFFIXES)}, or DICOM)"
            )
        return folders

    def _case(self, path: Path, number: int, *, keep_headers: bool) -> Case:
        if image_stem(path).strip("."):
            name = (
                image_stem(path) if role_of(path) != "mr" else path.absolute().parent.resolve().name or "mr"
            )
            return Case(name, path, self.choices)
        is_export = bool(_has_dicom(path)) and (path.is_file() or not self._is_case(path))
        if path.is_file() and not is_export:
            raise InputError(f"{path} is neither DICOM nor an image that can be read ({', '.join(SUFFIXES)})")
        case = Case(
            path.resolve().name if path.name in ("", "..") else path.name, path, self.choices, is_export
        )
        with suppress(InputError):  # what is wrong with a case is reported when it is read
            if is_export or case.is_named_after_patient():
                case.name = f"export-{number}"
                case.name = case.name_from_series()
        if not keep_headers:
            case.forget_headers()
        return case

    def _is_case(self, folder: Path) -> bool:
        """An export may well have folders called CT, or MR beside MR_2, so those alone make no case."""
        entries, ours = list(folder.iterdir()), {*ROLES, *self.choices.inputs, "dicom"}
        is_export = any(entry.name == "MR" for entry in entries) and any(
            entry.is_dir() and role_of(entry) not in ours and _has_dicom(entry) for entry in entries
        )
        return not is_export and any(
            role_of(entry) in ("mr", "dose") or image_stem(entry).lower() == "ct" for entry in entries
        )


def _has_dicom(path: Path) -> Path | None:
    """The first DICOM image or structure set below ``path``."""
    return next((file for file in dicom_files(path) if file.name.upper() != "DICOMDIR"), None)
