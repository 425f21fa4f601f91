"""Whatever interrupts a run, the same command again gives what an unbroken run gives."""

import errno
import itertools
import os
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import made_slides
import pytest
from outputs import public_files, summary_rows
from tiny_models import tiny_mitosis_model

from mitostroma import analyze, load_results
from mitostroma.errors import MitostromaError
from mitostroma.slides.tiff_plane import TiffPlane
from mitostroma.slides.tiles import DamagedTile

BLOCKS = 6  # of the slide `core`

# The real command, which sends itself a signal as the n-th file with some ending is moved into place.
INTERRUPTED_COMMAND = """
import os, sys, time
from mitostroma.cli import main
number, ending, nth = int(sys.argv.pop(1)), sys.argv.pop(1), int(sys.argv.pop(1))
def watch(event, arguments):
    global nth
    if event == "os.rename" and str(arguments[1]).endswith(ending):
        nth -= 1
        if nth == 0:
            os.kill(os.getpid(), number)
            time.sleep(0.5)
sys.addaudithook(watch)
main()
"""


def interrupt(number, ending, nth, *arguments):
    command = [sys.executable, "-c", INTERRUPTED_COMMAND, int(number), ending, nth, "analyze", *arguments]
    return subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        check=False,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    )


@pytest.mark.parametrize(
    ("ending", "nth", "blocks_left"),
    [(".block.npz", 4, BLOCKS - 3), ("report.html", 2, 0), ("all.zip", 1, 0), ("summary.csv", 1, 0)],
)
def test_after_kill_9(core, tiny, tiny_options, unbroken, tmp_path, blocks_run, ending, nth, blocks_left):
    killed = interrupt(signal.SIGKILL, ending, nth, core, "-o", tmp_path, *tiny_options)
    assert killed.returncode == -signal.SIGKILL
    assert len(load_results(tmp_path)) == (ending == "summary.csv")
    analyze(core, tmp_path, **tiny)
    assert len(blocks_run) == blocks_left
    assert public_files(tmp_path) == unbroken
    assert not [*tmp_path.rglob("*.block.npz"), *tmp_path.rglob(".partial-*")]


def test_after_ctrl_c(run, core, tiny_options, unbroken, tmp_path):
    stopped = interrupt(signal.SIGINT, ".block.npz", 2, core, "-o", tmp_path, "--workers", 1, *tiny_options)
    assert stopped.returncode == 130
    assert "same command again" in stopped.stderr
    assert "Traceback" not in stopped.stderr
    assert summary_rows(tmp_path) == []
    assert "Resuming core.svs" in run("analyze", core, "-o", tmp_path, *tiny_options).stderr
    assert public_files(tmp_path) == unbroken


def test_after_files_were_cut_short(run, core, tiny, tiny_options, unbroken, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    full = run("analyze", core, "-o", tmp_path, *tiny_options, status=1, preexec_fn=limit)
    assert "Free some space" in full.stderr
    assert [row["status"] for row in summary_rows(tmp_path)] == ["failed"]
    analyze(core, tmp_path, **tiny)
    assert public_files(tmp_path) == unbroken


def test_after_the_disk_filled_at_any_write(field, tiny, tmp_path, monkeypatch):
    def fsync(_):
        if next(writes) >= room:
            raise OSError(errno.ENOSPC, "No space left on device")

    analyze(field, tmp_path / "unbroken", **tiny)
    for room in itertools.count():
        out, writes = tmp_path / str(room), itertools.count()
        with monkeypatch.context() as disk:
            disk.setattr(os, "fsync", fsync)
            try:
                analyze(field, out, **tiny)
                break
            except MitostromaError as error:
                assert "Free some space" in str(error)
        analyze(field, out, **tiny)
        assert public_files(out) == public_files(tmp_path / "unbroken")
    assert room > 5


def test_stored_blocks_serve_only_if_whole_and_current(
    core, tiny, tiny_options, unbroken, tmp_path, blocks_run
):
    out, other = tmp_path / "out", tmp_path / "other"
    interrupt(signal.SIGKILL, "all.zip", 1, core, "-o", out, *tiny_options)
    shutil.copytree(out, other)
    block = next(out.rglob("*.block.npz"))
    block.write_bytes(block.read_bytes()[:500])
    analyze(core, out, **tiny)
    assert len(blocks_run) == 1
    assert public_files(out) == unbroken
    analyze(core, other, **tiny | {"mitosis_model": tiny_mitosis_model(tmp_path / "new", margin_px=64)})
    assert {block.layer for block in blocks_run[1:]} == {"mitosis"}


@pytest.mark.parametrize("change", ["nothing", "slide", "model", "threshold", "setting", "version"])
def test_only_a_change_is_computed_again(field, tiny, tmp_path, blocks_run, monkeypatch, change):
    analyze(field, tmp_path / "out", **tiny)
    blocks_run.clear()
    options = dict(tiny)
    if change == "slide":
        made_slides.write_svs(field, made_slides.tissue(512, 512, seed=1))
    elif change == "model":
        blind = {"activation": "sigmoid", "mean": [-255, 0, 0]}
        options["mitosis_model"] = tiny_mitosis_model(tmp_path / "new", parameters=blind)
    elif change == "threshold":
        options["mitosis_model"] = tiny_mitosis_model(tmp_path / "new", threshold=0.999)
    elif change == "setting":
        options["hotspot_area"] = 1
    elif change == "version":
        monkeypatch.setattr("mitostroma.analysis.parts.PROGRAM_VERSION", "99.0")
        monkeypatch.setattr("mitostroma.engine.search.PROGRAM_VERSION", "99.0")
    [result] = analyze(field, tmp_path / "out", **options)
    both = {"tissue", "mitosis"}
    layers = {"slide": both, "version": both, "model": {"mitosis"}}.get(change, set())
    assert {block.layer for block in blocks_run} == layers
    assert result.mitoses == (0 if change in ("slide", "model", "threshold") else 3)
    assert len(summary_rows(tmp_path / "out")) == 1


def test_what_was_unreadable_is_tried_again(core, tiny, unbroken, tmp_path, monkeypatch):
    """The file stays as it is, as does the fingerprint of a large one in which a few tiles are repaired."""

    def unreadable_at_first(plane, column, row, reduction, samples=TiffPlane.samples):
        if column * plane.tile_size_px[0] < plane.page.imagewidth / 8:
            raise DamagedTile
        return samples(plane, column, row, reduction)

    with monkeypatch.context() as drive:
        drive.setattr(TiffPlane, "samples", unreadable_at_first)
        assert analyze(core, tmp_path, **tiny)[0].excluded_mm2 > 0
    folder = analyze(core, tmp_path, **tiny)[0].folder.name
    for name in ("summary.csv", f"{folder}/tissue.geojson", f"{folder}/mitoses.geojson"):
        assert public_files(tmp_path)[name] == unbroken[name]


def test_two_runs_into_one_folder(run, core, field, tiny_options, unbroken, tmp_path):
    out = tmp_path / "out"
    with ThreadPoolExecutor() as both:
        runs = list(
            both.map(lambda more: run("analyze", core, *more, "-o", out, *tiny_options), [[], [field]])
        )
    assert sum("Done: core.svs" in done.stderr for done in runs) == 1
    assert sorted(row["mitoses"] for row in summary_rows(out)) == ["20", "3"]
    files = public_files(out)
    assert all(files[name] == content for name, content in unbroken.items() if "/" in name)


def test_results_are_added_and_the_users_files_kept(field, core, tiny):
    out = field.parent / "results"
    [first] = analyze(field.parent, out, **tiny)
    own = [out / "notes.txt", first.folder / "my figure.png"]
    for path in own:
        path.write_text("mine")
    analyze(core, out, **tiny)
    assert len(analyze(field.parent, out, hotspot_area=1, **tiny)) == 1
    assert sorted(row["slide"] for row in summary_rows(out)) == ["core.svs", "field.svs"]
    assert [path.read_text() for path in own] == ["mine", "mine"]
