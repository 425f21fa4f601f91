import errno
import fcntl
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from label_maps import EPITHELIUM, canvas, cluster, findings_of
from stored_results import enter, rows, shapes, store

from mitostroma.errors import UsageError
from mitostroma.measure.layout import Settings
from mitostroma.results import locks
from mitostroma.results.folder import load_findings
from mitostroma.results.records import StoreError
from mitostroma.results.roster import Outcome
from mitostroma.results.session import ReviewSession
from mitostroma.results.tables import load_results, rebuild_tables
from mitostroma.review.log import Decide, SignOff


def field(count):
    return findings_of(canvas(400, 400, EPITHELIUM), cluster(50, 50, count))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.path.glob("[!.]*")}


def test_only_an_unchanged_whole_result_is_reused(tmp_path):
    folder = store(tmp_path, field(2))
    result = folder.result()
    assert folder.is_current(result)
    for change in ({"settings": Settings(hotspot_area_mm2=3)}, {"shapes_sha256": "x"}, {"models": []}):
        assert not folder.is_current(
            result.model_copy(update={"provenance": result.run.model_copy(update=change)})
        )
    (folder.path / "tissue.geojson").unlink()
    assert not folder.is_current(result)


def test_equal_findings_give_equal_files(tmp_path):
    assert contents(store(tmp_path, field(2))) == contents(store(tmp_path, field(2)))


def test_an_interruption_at_any_step_leaves_the_old_result_the_new_one_or_none(tmp_path, monkeypatch):
    replace, outcomes = Path.replace, set()
    for allowed in range(22):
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
            assert len(load_findings(folder.result()).candidates.scores) == count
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
    before, failed = contents(folder), Outcome(status="failed", error="The scale is missing.")
    enter(tmp_path / "out", folder.row.but(outcome=failed))
    rebuild_tables(tmp_path / "out")
    (row,) = rows(tmp_path / "out" / "summary.csv")
    assert (row["status"], row["error"], row["mitoses"]) == ("ok", "The scale is missing.", "2")
    after = contents(store(tmp_path, field(3)))
    assert all(after[name] == before[name] for name in ("review.json", "mine.txt"))


def test_a_signed_figure_outlives_an_interruption_at_any_step(tmp_path, monkeypatch):
    replace = Path.replace
    for allowed in range(26):
        (tmp_path / str(allowed)).mkdir()
        home, steps = tmp_path / str(allowed), iter(range(allowed))
        ReviewSession(folder := store(home, field(2))).apply(SignOff(part="bed", name="A"))
        with monkeypatch.context() as patch, suppress(StopIteration, RuntimeError):
            patch.setattr(Path, "replace", lambda *paths, steps=steps: (next(steps), replace(*paths))[1])
            store(home, field(5))
        assert store(home, field(7)).result().review.signed["bed"].mitoses == 2
        assert ReviewSession(folder).current().figures.mitoses == 2


def test_damaged_findings_of_a_signed_analysis_stop_no_new_one(tmp_path):
    ReviewSession(folder := store(tmp_path, field(2))).apply(SignOff(part="bed", name="A"))
    (folder.path / "findings.npz").write_bytes(b"PK")
    store(tmp_path, field(2))
    assert store(tmp_path, field(5)).result().mitoses == 5
    assert ReviewSession(folder).current().figures.mitoses == 2


def test_without_flock_the_claim_of_a_killed_run_expires(tmp_path, monkeypatch):
    def no_flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", no_flock)
    monkeypatch.setattr(locks, "LEASE_S", 0.6)
    path, order = tmp_path / "slide.lock", []

    def second_run():
        with locks.locked(path):
            order.append("second")

    with locks.locked(path):
        left_behind = Path(f"{path}.lease").read_text().replace(socket.gethostname(), "another-node")
        (waiting := threading.Thread(target=second_run)).start()
        waiting.join(1.5)  # a living holder renews it
        order.append("first")
    waiting.join()
    Path(f"{path}.lease").write_text(left_behind)
    second_run()
    assert order == ["first", "second", "second"]


def test_damaged_and_newer_results_fail_by_name_and_spare_the_others(tmp_path):
    cut, newer, whole = (store(tmp_path, field(1), name) for name in ("a.png", "b.png", "c.png"))
    result = newer.result()
    (cut.path / "result.json").write_text('{"format_version": 1, "pa')
    (newer.path / "result.json").write_text(json.dumps({"format_version": 4}))
    (whole.path / "review.json").write_text("{")
    by_folder = {result.folder: result for result in rebuild_tables(tmp_path / "out")}
    assert "result.json cannot be read" in by_folder[cut.path].error
    assert "newer than this program" in by_folder[newer.path].error
    assert by_folder[whole.path].mitoses == 1
    assert "review.json" in by_folder[whole.path].review.notes[0]
    with pytest.raises(StoreError, match="Upgrade"):
        newer.is_current(result)
    with pytest.raises(StoreError, match="Restore"):
        ReviewSession(store(tmp_path, field(2), "c.png")).apply(Decide(kind="reject", point_um=(50, 50)))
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
