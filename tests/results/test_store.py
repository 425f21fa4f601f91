import errno
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from label_maps import EPITHELIUM, canvas, cluster, findings_of
from stored_results import rows, shapes, store

from mitostroma.errors import UsageError
from mitostroma.report import reuse
from mitostroma.results import (
    Decide,
    ResultFolder,
    ReviewSession,
    Settings,
    Source,
    StoreError,
    load_results,
    rebuild_tables,
)


def field(count):
    return findings_of(canvas(400, 400, EPITHELIUM), cluster(50, 50, count))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.path.iterdir()}


def test_only_an_unchanged_whole_result_is_reused(tmp_path):
    folder = store(tmp_path, field(2))
    result = folder.result()
    assert reuse(folder, result.source, result.run) == result
    for change in ({"settings": Settings(hotspot_area_mm2=3)}, {"slide_fingerprint": "x"}, {"models": []}):
        assert reuse(folder, result.source, result.run.model_copy(update=change)) is None
    assert reuse(folder, result.source.model_copy(update={"case": "C7"}), result.run).case == "C7"
    assert "Case C7" in (folder.path / "report.html").read_text(encoding="utf-8")
    (folder.path / "tissue.geojson").unlink()
    assert reuse(folder, result.source, result.run) is None


def test_equal_findings_give_equal_files(tmp_path):
    assert contents(store(tmp_path, field(2))) == contents(store(tmp_path, field(2)))


def test_folders_are_keyed_by_path_and_region(tmp_path):
    sources = [
        Source(path="/a/slide.svs"),
        Source(path="/b/slide.svs"),
        Source(path="/a/slide.svs", roi="/a/one.geojson"),
        Source(path="/a/slide.svs", roi="/a/one.geojson", region="../x"),
    ]
    paths = {ResultFolder.of(tmp_path, source).path for source in sources}
    assert len(paths) == 4
    assert {path.parent for path in paths} == {tmp_path}


def test_an_interruption_at_any_step_leaves_the_old_result_the_new_one_or_none(tmp_path, monkeypatch):
    replace, outcomes = Path.replace, set()
    for allowed in range(18):
        folder, steps = store(tmp_path, field(2)), iter(range(allowed))

        def until_full(path, target, steps=steps):
            if next(steps, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")
            return replace(path, target)

        with monkeypatch.context() as patch, suppress(OSError):
            patch.setattr(Path, "replace", until_full)
            store(tmp_path, field(5))
        counts = [result.mitoses for result in load_results(tmp_path / "out")]
        outcomes.add(tuple(counts))
        for count in counts:
            assert len(shapes(folder.path / "mitoses.geojson", "Mitosis")) == count
            assert len(folder.findings().candidates.scores) == count
    assert outcomes == {(2,), (), (5,)}


def test_two_runs_into_one_folder_leave_one_whole_result(tmp_path):
    folder = store(tmp_path, field(1))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda count: store(tmp_path, field(count)), range(2, 10)))
    assert len(shapes(folder.path / "mitoses.geojson", "Mitosis")) == folder.result().mitoses


def test_a_failure_and_a_new_analysis_keep_the_review_and_the_users_files(tmp_path):
    folder = store(tmp_path, field(2))
    ReviewSession(folder).apply(Decide(kind="reject", point_um=(50, 50)))
    (folder.path / "mine.txt").write_text("notes")
    before, result = contents(folder), folder.result()
    folder.record_failure(result.source, "The scale is missing.")
    rebuild_tables(tmp_path / "out")
    (row,) = rows(tmp_path / "out" / "summary.csv")
    assert (row["status"], row["error"], row["mitoses"]) == ("failed", "The scale is missing.", "")
    assert reuse(folder, result.source, result.run) == result
    assert contents(folder) == before
    after = contents(store(tmp_path, field(3)))
    assert all(after[name] == before[name] for name in ("review.json", "mine.txt"))


def test_results_per_region_take_the_place_of_the_slides_failure(tmp_path):
    source = Source(path=tmp_path / "slide.png")
    failed = ResultFolder.of(tmp_path / "out", source).record_failure(source, "The scale is missing.")
    store(tmp_path, field(1), region="A1")
    assert [result.slide for result in load_results(tmp_path / "out")] == ["slide.png [A1]"]
    assert not failed.folder.exists()


def test_damaged_and_newer_results_fail_by_name_and_spare_the_others(tmp_path):
    cut, newer, whole = (store(tmp_path, field(1), name) for name in ("a.png", "b.png", "c.png"))
    result = newer.result()
    (cut.path / "result.json").write_text('{"format_version": 1, "pa')
    (newer.path / "result.json").write_text(json.dumps({"format_version": 2}))
    (whole.path / "review.json").write_text("{")
    by_folder = {result.folder: result for result in rebuild_tables(tmp_path / "out")}
    assert "result.json cannot be read" in by_folder[cut.path].error
    assert "newer than this program" in by_folder[newer.path].error
    assert by_folder[whole.path].mitoses == 1
    assert "review.json" in by_folder[whole.path].review_notes[0]
    with pytest.raises(StoreError, match="Upgrade"):
        reuse(newer, result.source, result.run)
    with pytest.raises(StoreError, match="Restore"):
        ReviewSession(store(tmp_path, field(2), "c.png")).undo()
    assert (whole.path / "review.json").read_text() == "{"


def test_a_lists_columns_are_copied_but_never_over_ours(tmp_path):
    store(tmp_path, field(2), extra={"ER": "=1+1", "Mitoses": "99", "grade": "3", "list_grade": "own"})
    rebuild_tables(tmp_path / "out")
    (row,) = rows(tmp_path / "out" / "summary.csv")
    assert (row["mitoses"], row["grade"], row["hotspot_count"], row["ER"]) == ("2", "", "", "'=1+1")
    assert (row["list_Mitoses"], row["list_list_grade"], row["list_grade"]) == ("99", "3", "own")


def test_the_users_own_table_is_not_overwritten(tmp_path):
    (tmp_path / "cases.csv").write_text("image,case\na.svs,1\n")
    with pytest.raises(UsageError, match="yours"):
        rebuild_tables(tmp_path)
    assert (tmp_path / "cases.csv").read_text() == "image,case\na.svs,1\n"


def test_a_result_and_a_review_of_format_1_still_open(tmp_path):
    folder = ResultFolder(Path(shutil.copytree(Path(__file__).parent / "format1", tmp_path / "stored")))
    result = folder.result()
    assert (result.mitoses, result.stroma_percent) == (3, 25)
    assert (result.reviewer, result.reviewed_field_mitoses, result.tubules) == ("Reviewer A", 2, 3)
    assert result.reviewed_stroma_percent == pytest.approx(100 / 3, abs=0.01)
