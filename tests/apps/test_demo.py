from dataclasses import replace
from functools import partial

import pytest

from synthetic_ct.apps import demo
from synthetic_ct.apps.cli import main
from synthetic_ct.data.phantoms import head_phantom


def test_the_demo_ends_with_scores_a_picture_and_its_warning(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(
        demo, "_HEAD", replace(demo._HEAD, patients=2, phantom=partial(head_phantom, spacing_mm=(12, 4, 4)))
    )
    main(["demo", str(tmp_path), "--minutes", "0.02"])
    printed = capsys.readouterr().out
    assert "truncated_dice" in printed
    assert "knows phantoms only" in printed
    assert "knows phantoms only" in (tmp_path / "evaluation/report.html").read_text(encoding="utf-8")
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo_leaves_a_folder_of_other_files_alone(tmp_path):
    (tmp_path / "run").mkdir()
    with pytest.raises(SystemExit, match="holds other files"):
        main(["demo", str(tmp_path)])
    assert (tmp_path / "run").exists()
