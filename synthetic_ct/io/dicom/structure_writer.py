from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
from contourpy import contour_generator
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import ImplicitVRLittleEndian, RTStructureSetStorage, generate_uid

from custom_transforms.geometry.axial import Axial
from custom_transforms.geometry.morphology import filled
from synthetic_ct.io.checks import LPS_TO_RAS
from synthetic_ct.io.dicom.study import item

_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"  # what planning systems expect in a reference to a study
_SPECK_MM2 = 10.0


def write_structures(
    regions: Mapping[tuple[str, str], Axial],
    path: Path,
    study: Dataset,
    image: Dataset,
    instance_uids: Sequence[str],
) -> None:
    """Write masks, by their name and type, for the CT series whose slices share the attributes ``image``."""

    references = [
        item(ReferencedSOPClassUID=image.SOPClassUID, ReferencedSOPInstanceUID=uid) for uid in instance_uids
    ]

    def contour_of(index: int, points_mm: np.ndarray) -> Dataset:
        contour = item(
            ContourImageSequence=[references[index]],
            ContourGeometricType="CLOSED_PLANAR",
            NumberOfContourPoints=len(points_mm),
        )
        # As ready-made bytes, since pydicom makes an object of each number. An implicit VR is not written.
        text = "\\".join(["%.3f"] * points_mm.size) % tuple(points_mm.ravel().tolist())
        contour.add_new("ContourData", "OB", (text + " " * (len(text) % 2)).encode())
        return contour

    series = item(SeriesInstanceUID=image.SeriesInstanceUID, ContourImageSequence=references)
    in_study = item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=study.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    frame_uid = study.FrameOfReferenceUID
    structures = item(
        SOPClassUID=RTStructureSetStorage,
        SOPInstanceUID=generate_uid(None),
        Modality="RTSTRUCT",
        SeriesInstanceUID=generate_uid(None),
        SeriesNumber=image.SeriesNumber + 1000,
        SeriesDescription=image.SeriesDescription,
        InstanceNumber=1,
        OperatorsName="",
        StructureSetLabel="RESEARCH ONLY",
        StructureSetDate=study.SeriesDate,
        StructureSetTime=study.SeriesTime,
        ApprovalStatus="UNAPPROVED",
        ReferencedFrameOfReferenceSequence=[
            item(FrameOfReferenceUID=frame_uid, RTReferencedStudySequence=[in_study])
        ],
        StructureSetROISequence=[],
        ROIContourSequence=[],
        RTROIObservationsSequence=[],
    )
    for number, ((name, kind), mask) in enumerate(regions.items(), 1):
        drawn = item(
            ReferencedROINumber=number, ROIDisplayColor=[0, 255, 0] if kind == "EXTERNAL" else [255, 160, 0]
        )
        if contours := [contour_of(*outline) for outline in _outlines(mask)]:
            drawn.ContourSequence = contours
        structures.ROIContourSequence.append(drawn)
        structures.StructureSetROISequence.append(
            item(
                ROINumber=number,
                ReferencedFrameOfReferenceUID=frame_uid,
                ROIName=name,
                ROIGenerationAlgorithm="AUTOMATIC",
            )
        )
        structures.RTROIObservationsSequence.append(
            item(
                ObservationNumber=number,
                ReferencedROINumber=number,
                RTROIInterpretedType=kind,
                ROIInterpreter="",
            )
        )
    structures.update(study)
    structures.file_meta = FileMetaDataset()
    structures.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian  # explicit VR limits a contour to 64 kB
    structures.save_as(path, enforce_file_format=True)


def _outlines(body: Axial) -> Iterator[tuple[int, np.ndarray]]:
    """Each slice's number and closed lines, in LPS, midway between the voxels inside and outside."""
    to_lps = (LPS_TO_RAS @ body.affine)[:3]
    for index, plane in enumerate(body.voxels[0]):
        plane = filled(plane.view(np.uint8), min_area=_SPECK_MM2 / body.spacing_mm[1:].prod())
        column, row, width, height = cv2.boundingRect(plane)
        if not width:
            continue
        for line in contour_generator(z=np.pad(plane[row : row + height, column : column + width], 1)).lines(
            0.5
        ):
            points = np.asarray(line)[:-1, ::-1] + (row - 1, column - 1)
            is_corner = (np.roll(points, 1, axis=0) + np.roll(points, -1, axis=0) != 2 * points).any(axis=1)
            yield index, points[is_corner] @ to_lps[:, 1:3].T + to_lps[:, 0] * index + to_lps[:, 3]
