"""Tell DICOM files by their contents, and read their headers and pixels."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.datadict import dictionary_has_tag
from pydicom.filereader import read_partial
from pydicom.misc import is_dicom
from pydicom.pixels import get_decoder, pixel_array
from pydicom.tag import BaseTag, Tag
from pydicom.valuerep import STANDARD_VR

from synthetic_ct.errors import InputError, one_line
from synthetic_ct.io.dicom.frames import FRAME_TAGS

MR_CLASSES = (uid.MRImageStorage, uid.EnhancedMRImageStorage, uid.LegacyConvertedEnhancedMRImageStorage)
_MODALITIES = {
    **dict.fromkeys(MR_CLASSES, "MR"),
    **dict.fromkeys(
        (uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage), "CT"
    ),
    uid.RTStructureSetStorage: "RTSTRUCT",
    uid.RTDoseStorage: "RTDOSE",
    **dict.fromkeys((uid.RTPlanStorage, uid.RTIonPlanStorage), "RTPLAN"),
}
_KEYWORDS = (
    *("SOPClassUID", "StudyInstanceUID", "SeriesInstanceUID", "SeriesNumber", "SeriesDescription"),
    *("PatientID", "PatientName", "PatientBirthDate", "DoseSummationType"),
)
_TAGS: list[BaseTag | int] = [Tag(keyword) for keyword in (*FRAME_TAGS, *_KEYWORDS)]
_AFTER_PATIENT, _AFTER_IMAGE, _PIXELS = 0x00110000, 0x00290000, 0x7FE00008  # tags
_SCANNING_SEQUENCE, _NUMBER_OF_FRAMES = 0x00180020, 0x00280008
#: By whether the VR is implicit, and whether the bytes are little endian.
_PLAIN_SYNTAXES = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


def dicom_files(path: Path) -> Iterator[Path]:
    """The DICOM files at or below ``path``, with or without their preamble."""
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.is_file() and (is_dicom(file) or _starts_with_an_element(file)):
            yield file


def read_header(file: Path, *, only_whose: bool = False) -> Dataset:
    """What sorting files into patients and series needs, or ``only_whose`` and what it is, which is quick."""
    seen = set()

    def is_past(tag: BaseTag, *_: object) -> bool:
        seen.add(number := int(tag))
        # The rest of a classic MR's header is mostly private sequences, which are slow to pass over.
        is_classic_mr = _SCANNING_SEQUENCE in seen and _NUMBER_OF_FRAMES not in seen
        return number >= (_AFTER_PATIENT if only_whose else _AFTER_IMAGE if is_classic_mr else _PIXELS)

    try:
        with file.open("rb") as stream:
            header = read_partial(stream, is_past, force=True, specific_tags=_TAGS)
        if not _class_uid(header):
            raise ValueError("it ends inside its header")
    except Exception as error:
        # Its name may hold the patient's, which is not known yet.
        raise InputError(
            f"a DICOM file of {file.stat().st_size} bytes is cut off or damaged: {one_line(error)}"
        ) from error
    return header


def modality_of(header: Dataset) -> str | None:
    """MR, CT, RTSTRUCT, RTPLAN or RTDOSE, or None for any object that we do not read."""
    return _MODALITIES.get(_class_uid(header))  # type: ignore[arg-type]


def has_pixels(file: Path) -> bool:
    """Whether its header is whole, since the pixels come last."""
    return "PixelData" in dcmread(file, force=True)


def read_pixels(file: Path, name: str) -> tuple[Dataset, np.ndarray]:
    """A file, and its stored values as (frame, row, column). ``name`` is what messages call it."""
    try:
        dataset = dcmread(file, force=True)
        if "PixelData" not in dataset:
            raise ValueError("it has no complete image")
        if "TransferSyntaxUID" not in dataset.file_meta:  # saved without the file header
            dataset.file_meta.TransferSyntaxUID = _PLAIN_SYNTAXES[dataset.original_encoding]  # type: ignore[index]
        if not (why := _why_unreadable(dataset)):
            return dataset, pixel_array(dataset).reshape(-1, dataset.Rows, dataset.Columns)
    except Exception as error:  # each decoder has its own errors
        raise InputError(f"{name} is cut off or damaged: {one_line(error)}") from error
    raise InputError(f"{name} {why}")


def _why_unreadable(dataset: Dataset) -> str | None:
    """Of a file that is sound."""
    shades, syntax = dataset.PhotometricInterpretation, dataset.file_meta.TransferSyntaxUID
    if shades not in ("MONOCHROME1", "MONOCHROME2"):
        return f"is a colour picture ({shades}), not a scan's values"
    if shades == "MONOCHROME1" and modality_of(dataset) == "MR":  # HU mean the same however they are shown
        return "is MONOCHROME1, so its values may be inverted; export it as MONOCHROME2"
    try:
        is_decodable = get_decoder(syntax).is_available
    except NotImplementedError:
        is_decodable = False
    if not is_decodable or (syntax == uid.JPEGExtended12Bit and dataset.BitsStored > 8):
        kind = "12-bit lossy JPEG" if syntax == uid.JPEGExtended12Bit else syntax.name
        return f"is compressed as {kind}, which cannot be decoded here; export it uncompressed or lossless"
    return None


def _class_uid(header: Dataset) -> uid.UID | None:
    return header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")


def _starts_with_an_element(file: Path) -> bool:
    """Elements are in order, so the first is of the file's own group or, at the latest, the SOP class."""
    with file.open("rb") as stream:
        start = stream.read(8)
    if len(start) < 8 or file.suffix.lower() == ".raw":  # bare voxels can spell anything
        return False
    for order in "<>":
        group, element, length = struct.unpack(f"{order}HHI", start)
        is_first = group == 2 or (group == 8 and element <= 0x16)
        is_known = element == 0 or dictionary_has_tag(Tag(group, element))
        if is_first and is_known and (start[4:6].decode("latin-1") in STANDARD_VR or length < 256):
            return True
    return False
