import pytest
from scipy import stats

from synthetic_ct.apps.cli import main
from synthetic_ct.io import write_csv
from tests.helpers import table


def evaluation(folder, errors, **more):
    folder.mkdir()
    rows = [
        {"case": case, "cut": "simulated", "truncation_mm": 25, "mae_hu": mae} | more
        for case, mae in errors.items()
    ]
    write_csv(rows, folder / "cases.csv")
    return str(folder)


def test_compare_pairs_by_case_and_says_what_it_left_out(tmp_path):
    first = evaluation(tmp_path / "paper", {"a": 90.0, "b": 100.0, "c": 120.0, "alone": 999.0})
    second = evaluation(tmp_path / "ours", {"c": 105.0, "a": 82.0, "b": 90.0})
    main(["compare", str(tmp_path / "out"), first, second])
    (row,) = table(tmp_path / "out/comparison.csv")
    assert (row["group"], row["first"], row["cases"], row["mean_difference"]) == (
        "Cut by 25 mm",
        "paper",
        "3",
        "11.0",
    )
    assert float(row["p"]) == pytest.approx(stats.ttest_rel([90, 100, 120], [82, 90, 105]).pvalue, rel=1e-4)
    assert "1 of the 4 rows of paper have no partner" in (tmp_path / "out/report.html").read_text(
        encoding="utf-8"
    )


def test_a_six_level_model_meets_a_full_range_one_on_the_real_ct(tmp_path):
    six = evaluation(tmp_path / "six", {"a": 10.0, "b": 12.0}, real_mae_hu=80.0)
    main(["compare", str(tmp_path / "out"), six, evaluation(tmp_path / "full", {"a": 30.0, "b": 32.0})])
    assert [(row["score"], row["mean_difference"]) for row in table(tmp_path / "out/comparison.csv")] == [
        ("real_mae_hu", "49.0")
    ]


def test_compare_never_overwrites_an_evaluation(tmp_path):
    folders = [evaluation(tmp_path / name, {"a": 1.0}) for name in "abc"]
    with pytest.raises(SystemExit, match="give the output folder first"):
        main(["compare", *folders])


def test_a_psnr_of_an_earlier_definition_is_not_compared_with_the_challenges(tmp_path):
    earlier = evaluation(tmp_path / "earlier", {"a": 10.0}, mask_psnr_db=30.0)
    later = evaluation(tmp_path / "later", {"a": 10.0}, mask_psnr_db=29.8, mask_ms_ssim=0.9)
    main(["compare", str(tmp_path / "out"), earlier, later])
    assert "mask_psnr_db" not in [row["score"] for row in table(tmp_path / "out/comparison.csv")]
