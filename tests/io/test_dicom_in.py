import gdcm
import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import dcmread, uid
from pydicom.fileset import FileSet
from scipy.spatial.transform import Rotation

from custom_transforms.geometry.axial import Axial
from synthetic_ct.data import Cases
from synthetic_ct.errors import InputError
from synthetic_ct.io import write_nifti
from tests.dicom_files import LPS, dataset, save, save_all, slices_of, write_series
from tests.helpers import canonical, image, voxels

VOXELS = np.random.default_rng(0).integers(1, 900, (8, 12, 10))
MR = image(VOXELS, (3, 2, 1.5))


def read(folder, role="mr", **choices):
    (case,) = Cases(folder, **choices)
    return case.series(role).read()


def assert_same(found, expected=MR):
    assert np.array_equal(canonical(found)[0], canonical(expected)[0])
    assert canonical(found)[1] == pytest.approx(canonical(expected)[1], abs=0.01)


@pytest.mark.parametrize("seed", range(12))
def test_any_orientation_obliquity_spacing_and_slice_order_is_read_in_place(tmp_path, seed):
    rng, affine = np.random.default_rng(seed), np.eye(4)
    affine[:3, :3] = Rotation.random(rng=rng).as_matrix() * rng.uniform(1, 4, 3) * [rng.choice([-1, 1]), 1, 1]
    affine[:3, 3] = rng.uniform(-200, 200, 3)
    expected = Axial(VOXELS[None], affine).image()
    write_series(expected, tmp_path)
    assert_same(read(tmp_path), expected)


def test_rounded_positions_and_cosines_are_one_series(tmp_path):
    slices, rng = slices_of(image(VOXELS, (3.33, 2, 1.5))), np.random.default_rng(0)
    for made in slices:
        made.ImagePositionPatient = [f"{x:.1f}" for x in made.ImagePositionPatient]
        made.ImageOrientationPatient = [
            f"{x + rng.normal(0, 1e-6):.7f}" for x in made.ImageOrientationPatient
        ]
    save_all(slices, tmp_path)
    assert np.array_equal(voxels(read(tmp_path)), VOXELS)


def test_an_enhanced_file_is_read_by_each_frames_own_position_and_rescale(tmp_path):
    slices, order = slices_of(MR), [3, 0, 7, 1, 2, 6, 5, 4]
    made = dataset(**{element.keyword: element.value for element in slices[0]})
    made.SOPClassUID, made.NumberOfFrames = uid.EnhancedMRImageStorage, 8
    made.SharedFunctionalGroupsSequence = [
        dataset(
            PlaneOrientationSequence=[dataset(ImageOrientationPatient=made.ImageOrientationPatient)],
            PixelMeasuresSequence=[dataset(PixelSpacing=made.PixelSpacing)],
        )
    ]
    made.PerFrameFunctionalGroupsSequence = [
        dataset(
            PlanePositionSequence=[dataset(ImagePositionPatient=slices[index].ImagePositionPatient)],
            PixelValueTransformationSequence=[dataset(RescaleSlope=0.5, RescaleIntercept=-index)],
        )
        for index in order
    ]
    made.PixelData = np.array([2 * (VOXELS[index] + index) for index in order], "<i2").tobytes()
    del made.ImagePositionPatient, made.ImageOrientationPatient, made.PixelSpacing
    assert_same(read(save(made, tmp_path / "one.dcm")))


@pytest.mark.parametrize(
    "syntax", ["JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless", "RLELossless"]
)
def test_compressed_files_read_as_plain_ones_do_unless_they_are_cut_off(tmp_path, syntax):
    for file in (files := write_series(MR, tmp_path)):
        reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
        reader.SetFileName(str(file))
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFileName(str(file))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
    assert dcmread(files[0]).file_meta.TransferSyntaxUID.is_compressed
    assert_same(read(tmp_path))
    files[0].write_bytes(files[0].read_bytes()[:-40])
    with pytest.raises(InputError, match="cut off"):
        read(tmp_path)


def test_files_without_a_preamble_are_read(tmp_path):
    for number, made in enumerate(slices_of(MR)):
        made.save_as(tmp_path / str(number), implicit_vr=True)
    assert_same(read(tmp_path))


def test_a_dicomdir_localisers_and_stray_files_are_passed_over(tmp_path):
    media = FileSet()
    for file in write_series(
        MR, tmp_path / "raw", StudyDate="20200101", StudyTime="10", StudyID="1", InstanceNumber=1
    ):
        media.add(file)
    media.write(export := tmp_path / "export")
    write_series(MR, export / "a", SeriesNumber=1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    write_series(MR, export / "b", SeriesNumber=2, SeriesDescription="AAHead_Scout")
    (export / "Thumbs.db").write_bytes(bytes(range(256)))
    (export / "empty").touch()
    save(dataset(SOPClassUID=uid.BasicTextSRStorage, SOPInstanceUID=uid.generate_uid()), export / "report")
    assert_same(read(export))


def test_several_series_and_echoes_are_listed_and_chosen_but_never_guessed(tmp_path):
    dixon = {"SeriesInstanceUID": uid.generate_uid(), "SeriesNumber": 7, "SeriesDescription": "Dixon"}
    write_series(MR, tmp_path, prefix="a")
    write_series(MR * 3, tmp_path, prefix="b", EchoTime=4.8, **dixon)
    write_series(MR * 2, tmp_path, prefix="c", EchoTime=2.4, **dixon)
    with pytest.raises(
        InputError, match=r"3 MR series; choose one with --series: 5 \('t1'.*7/1 \('Dixon', TE 2.4"
    ):
        read(tmp_path)
    for ambiguous_or_absent in (7, "t2"):
        with pytest.raises(InputError, match="matching"):
            read(tmp_path, series=ambiguous_or_absent)
    for choice, gain in ((5, 1), ("T1", 1), ("7/1", 2), ("dixon/2", 3)):
        assert_same(read(tmp_path, series=choice), MR * gain)


@pytest.mark.parametrize(
    ("modality", "kept", "message"),
    [
        ("MR", [0, 1, 2, 4, 5, 6, 7], "missing slices between 6.0 and 12.0 mm"),
        ("CT", [0, 1, 2, 4, 6, 7], "missing slices between 6.0 and 12.0 mm"),
        ("CT", [0, 1, 2, 4, 5, 6, 7], "missing slices between 6.0 and 12.0 mm"),
    ],
)
def test_missing_slices_are_refused_with_their_place(tmp_path, modality, kept, message):
    slices = slices_of(MR - 100 * (modality == "CT"), modality)
    save_all([slices[index] for index in kept], tmp_path)
    with pytest.raises(InputError, match=message):
        read(tmp_path, modality.lower())


def test_a_ct_whose_spacing_varies_is_resampled_from_its_true_positions(tmp_path):
    ramp = np.broadcast_to(10.0 * np.arange(16)[:, None, None] - 100, (16, 12, 10))
    slices = slices_of(image(ramp), "CT")
    save_all([slices[index] for index in (0, 1, 2, 3, 6, 9, 12, 15)], tmp_path)
    assert voxels(read(tmp_path, "ct")) == pytest.approx(ramp, abs=1e-3)


def test_a_classic_mr_keeps_its_rescale_though_its_header_is_read_in_part(tmp_path):
    write_series(MR, tmp_path / "mr", ScanningSequence="GR", RescaleSlope=2, RescaleIntercept=0)
    assert_same(read(tmp_path), 2 * MR)


def test_a_tilted_gantry_shears_the_grid(tmp_path):
    sheared = MR - 500
    sheared.affine[1, 0] = 0.8
    write_series(sheared, tmp_path, "CT")
    assert_same(read(tmp_path, "ct"), sheared)


def test_ct_is_rescaled_and_its_padding_is_air(tmp_path):
    stored = VOXELS.copy()
    stored[:, 0] = 2000
    write_series(
        image(stored, (3, 2, 1)),
        tmp_path,
        "CT",
        RescaleSlope=2,
        RescaleIntercept=-1000,
        PixelPaddingValue=2000,
    )
    assert np.array_equal(voxels(read(tmp_path, "ct")), np.where(stored == 2000, -1024, 2 * stored - 1000))


@pytest.mark.parametrize("size", [140, 300, 700, -50])
def test_a_cut_off_file_is_refused_even_at_the_end_of_the_series(tmp_path, size):
    last = write_series(MR, tmp_path, prefix="DOE_JANE.")[-1]
    last.write_bytes(last.read_bytes()[:size])
    with pytest.raises(InputError, match="cut off") as refusal:
        read(tmp_path)
    assert "doe" not in str(refusal.value).lower()


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"modality": "CT"}, "holds no MR images, only CT"),
        ({"Rows": 65535, "Columns": 65535}, "above the limit"),
        ({"NumberOfFrames": 2_000_000_000}, "claims 2000000000 frames"),
    ],
)
def test_a_ct_as_the_mr_and_absurd_sizes_are_refused(tmp_path, attributes, message):
    write_series(MR, tmp_path / "mr", **attributes)
    with pytest.raises(InputError, match=message):
        read(tmp_path)


def test_files_of_two_patients_in_one_case_are_refused(tmp_path):
    write_series(MR, tmp_path / "mr")
    write_series(MR - 500, tmp_path / "ct", "CT", PatientID="other")
    (case,) = Cases(tmp_path)
    case.read("mr")
    with pytest.raises(InputError, match="different patients"):
        case.read("ct")


@pytest.mark.parametrize(
    "layout", ["Doe_Jane/2020/t1", "DOE/MR", "jane doe/mr", "DoeJane/MR", "Doe/mr", "DÖ_1/MR"]
)
def test_an_export_is_named_from_its_series_and_not_from_the_patient(tmp_path, layout):
    write_series(MR, tmp_path / layout)
    assert [case.name[:9] for case in Cases(tmp_path)] == ["series-5-"]


@pytest.mark.parametrize("layout", ["p1/ct", "Doe_Jane/planning"])
def test_a_ct_alone_is_a_case_of_its_patient(tmp_path, layout):
    write_series(MR - 500, tmp_path / "a" / layout, "CT")
    write_series(MR, tmp_path / "b/mr")
    (alone,), (other,) = Cases(tmp_path / "a"), Cases(tmp_path / "b")
    assert (alone.find("mr"), alone.series("ct").modality) == (None, "CT")
    assert alone.patient() == other.patient() is not None
    assert "Doe" not in alone.name


def test_exports_of_several_patients_are_a_case_each_beside_ordinary_cases(tmp_path):
    write_series(MR, tmp_path / "Doe")
    write_series(MR, tmp_path / "Roe", PatientID="2", PatientName="Roe^Ann")
    assert len({case.name for case in Cases(tmp_path)}) == 2
    write_series(MR, tmp_path / "p3/mr", PatientID="2")
    (tmp_path / "p4").mkdir()
    write_nifti(MR.float(), tmp_path / "p4/mr.nii")
    cases = list(Cases(tmp_path))
    assert [case.name[:6] for case in cases] == ["series", "series", "p3", "p4"]
    assert cases[1].patient() == cases[2].patient() != cases[0].patient()


@pytest.mark.parametrize(
    "scan", ["head_sagittal_prone", "thigh_oblique", "head_enhanced", "unregistered/STS_010/mr"]
)
def test_real_series_read_as_itk_reads_them(real_data, scan):
    folder = real_data / "scans" / scan
    files = [str(file) for file in sorted(folder.iterdir()) if "RTSTRUCT" not in file.name]
    series = dcmread(files[0]).SeriesInstanceUID
    itk = sitk.ReadImage(
        files[0] if len(files) == 1 else sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder), series)
    )
    affine = np.eye(4)
    affine[:3] = np.column_stack([np.reshape(itk.GetDirection(), (3, 3)) * itk.GetSpacing(), itk.GetOrigin()])
    assert_same(
        read(folder), Axial(sitk.GetArrayFromImage(itk).T[None].astype(np.float32), LPS @ affine).image()
    )


def test_end_slices_that_differ_from_their_series_are_not_dropped_silently(tmp_path):
    slices = slices_of(MR)
    slices[-1].EchoTime = 9
    save_all(slices, tmp_path)
    with pytest.raises(InputError, match="2 MR series"):
        read(tmp_path)


def test_a_folder_called_mr_does_not_hide_the_series_beside_it(tmp_path):
    write_series(MR, tmp_path / "MR")
    write_series(MR * 2, tmp_path / "MR_2", SeriesNumber=6)
    with pytest.raises(InputError, match="2 MR series"):
        read(tmp_path)
