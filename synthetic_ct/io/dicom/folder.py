"""Find what a folder of DICOM holds, whatever its files are called."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.tag import Tag

from synthetic_ct.errors import InputError, one_line
from synthetic_ct.io.dicom.frames import FRAME_TAGS, Frame, frames_of
from synthetic_ct.io.dicom.series import Series

MR_CLASSES = (uid.MRImageStorage, uid.EnhancedMRImageStorage, uid.LegacyConvertedEnhancedMRImageStorage)
_MODALITIES = {
    **dict.fromkeys(MR_CLASSES, "MR"),
    **dict.fromkeys(
        (uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage), "CT"
    ),
    uid.RTStructureSetStorage: "RTSTRUCT",
}
_KEYWORDS = (
    "SOPClassUID",
    "SeriesInstanceUID",
    "SeriesNumber",
    "SeriesDescription",
    "PatientID",
    "PatientName",
)
_TAGS = [Tag(keyword) for keyword in (*FRAME_TAGS, *_KEYWORDS)]
_LOCALISER = re.compile(r"locali[sz]er|scout|survey", re.IGNORECASE)
_FEWEST_SLICES = 4  # fewer are a stray picture, unless there is nothing else


class DicomFolder:
    """The MR, CT and RTSTRUCT files at any depth below ``paths``, which may also be files."""

    def __init__(self, *paths: Path) -> None:
        self.paths = paths

    def files(self, modality: str | None = None) -> list[Path]:
        return [file for file, header in self._headers.items() if modality in (None, _modality(header))]

    @cached_property
    def patients(self) -> set[tuple[str, str]]:
        """Each patient's ID, and their name."""
        pairs = {
            (str(header.get("PatientID") or ""), str(header.get("PatientName") or ""))
            for header in self._headers.values()
        }
        return {pair for pair in pairs if any(pair)}

    def stacks(self, modality: str) -> list[Series]:
        """Every series of a modality, but for localisers and stray pictures."""
        return _without_localisers([series for series in self._series if series.modality == modality])

    def series(
        self,
        modality: str,
        choice: str | int | None = None,
        *,
        setting: str = "series",
        narrowed: Callable[[list[Series]], list[Series]] = list,
        purpose: str = "",
    ) -> Series:
        """The series whose number, description or UID is ``choice``, else the one ``narrowed`` leaves."""
        found = [series for series in self._series if series.modality == modality]
        if not found:
            others = ", ".join(sorted({str(_modality(header)) for header in self._headers.values()}))
            raise InputError(
                f"its DICOM folder holds no {modality} images" + (f", only {others}" if others else "")
            )
        candidates = self.stacks(modality)
        chosen = (
            narrowed(candidates) if choice is None else [each for each in found if each.is_called(choice)]
        )
        if len(chosen) != 1:
            problem = f"{len(chosen)} {modality} series{purpose}" + (
                f" matching {choice!r}" if choice is not None else ""
            )
            listing = self._redacted(", ".join(series.summary() for series in chosen or candidates or found))
            raise InputError(f"its DICOM folder holds {problem}; choose one with --{setting}: {listing}")
        return chosen[0]

    def name_file(self, file: Path) -> str:
        return f"the file {self._redacted(file.name)}"

    def _redacted(self, text: str) -> str:
        words = {word for _, name in self.patients for word in re.findall(r"[^\W\d_]{2,}", name)}
        for word in sorted(words, key=len, reverse=True):
            text = re.sub(re.escape(word), "…", text, flags=re.IGNORECASE)
        return text

    @cached_property
    def _headers(self) -> dict[Path, Dataset]:
        headers: dict[Path, Dataset] = {}
        for file in chain.from_iterable(map(dicom_files, self.paths)):
            try:
                header = dcmread(file, stop_before_pixels=True, force=True, specific_tags=_TAGS)
                if _class_uid(header) is None:
                    raise ValueError("it ends inside its header")
            except Exception as error:  # it could be a slice of any series, so none can be trusted
                # Its name may hold the patient's, which is not known yet.
                raise InputError(
                    f"a DICOM file of {file.stat().st_size} bytes is cut off or damaged: {one_line(error)}"
                ) from error
            if _modality(header):
                headers[file] = header
        return headers

    @cached_property
    def _series(self) -> list[Series]:
        stacks: dict[tuple, list[Series]] = defaultdict(list)
        for file, header in self._headers.items():
            if (modality := str(_modality(header))) == "RTSTRUCT" or "LOCALIZER" in (
                header.get("ImageType") or ()
            ):
                continue
            try:
                frames = frames_of(file, header)
            except Exception as error:
                if (
                    "SECONDARY" in (header.get("ImageType") or ())
                    and "Rows" in header
                    and "ImagePositionPatient" not in header
                ):
                    continue  # a screen capture
                raise InputError(
                    f"{self.name_file(file)} is cut off or damaged: {one_line(error)}"
                ) from error
            series_uid, number = str(header.get("SeriesInstanceUID")), int(header.get("SeriesNumber") or 0)
            for frame in frames:
                alike = stacks[modality, number, frame.echo, frame.image_type, series_uid]
                series = next((series for series in alike if _same_plane(series.frames[0], frame)), None)
                if series is None:
                    description = str(header.get("SeriesDescription") or "")
                    alike.append(
                        series := Series(modality, series_uid, number, description, [], self.name_file)
                    )
                series.frames.append(frame)

        found = [series for key in sorted(stacks) for series in stacks[key]]
        sharing, seen = Counter((series.modality, series.number) for series in found), Counter[tuple]()
        for series in found:
            if sharing[key := (series.modality, series.number)] > 1:
                seen[key] += 1
                series.part = seen[key]
        return found


def dicom_files(path: Path) -> Iterator[Path]:
    """Files that start as DICOM does, with or without its preamble."""
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as stream:
                start = stream.read(132)
            if start[128:] == b"DICM" or re.match(b"\x08\x00[\x00\x05\x08\x16]\x00", start):
                yield file


def _class_uid(header: Dataset) -> uid.UID | None:
    found = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
    return found or None


def _modality(header: Dataset) -> str | None:
    return _MODALITIES.get(_class_uid(header))  # type: ignore[arg-type]


def _same_plane(first: Frame, second: Frame) -> bool:
    return bool(
        first.shape == second.shape
        and np.abs(first.directions - second.directions).max() < 2e-3
        and np.abs(first.pixel_mm - second.pixel_mm).max() < 1e-3
    )


def _without_localisers(found: list[Series]) -> list[Series]:
    def in_three_planes(series: Series) -> bool:
        siblings = (other.frames[0].directions for other in found if other.uid == series.uid)
        return len({int(np.abs(np.cross(*directions)).argmax()) for directions in siblings}) == 3

    found = [
        series
        for series in found
        if not in_three_planes(series) and not _LOCALISER.search(series.description)
    ]
    stacks = [series for series in found if len(series.frames) >= _FEWEST_SLICES]

    def may_belong(series: Series) -> bool:
        """A few slices nearly parallel to a stack of their own series may be its end, and are no strays."""
        own = (stack.frames[0].directions for stack in stacks if stack.uid == series.uid)
        return any(np.abs(directions - series.frames[0].directions).max() < 0.2 for directions in own)

    return [series for series in found if may_belong(series)] or found
