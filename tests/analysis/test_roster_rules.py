"""The roster's six rules, under any order of lists, moves, missing files, sign-offs, kills and removals."""

import itertools
import os
import shutil
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import made_slides
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from studies import MPP, coarse_models, picture, sign_all

from mitostroma import analyze
from mitostroma.analysis import Progress
from mitostroma.analysis import slide as one_slide
from mitostroma.results.cases import case_rows
from mitostroma.results.removal import remove_case
from mitostroma.results.tables import load_results

# A slide is told by its count of mitoses.
SLIDES = st.sampled_from([1, 2, 3])
NAMES = st.sampled_from(["a.png", "b.png", "c.png", "d.png"])
CASES = st.sampled_from(["P1", "P2", "P3"])
LISTS = st.sampled_from(["one.csv", "two.csv"])
KILLS = st.one_of(st.none(), st.integers(0, 30))


class Killed(BaseException):
    pass


@contextmanager
def killed_after(writes):
    """No write after the n-th reaches the disk, not even that of a handler."""
    steps = itertools.count()

    def until_killed(original):
        def write(*arguments):
            if writes is not None and next(steps) >= writes:
                raise Killed
            return original(*arguments)

        return write

    with (
        mock.patch.multiple(os, fsync=until_killed(os.fsync), replace=until_killed(os.replace)),
        suppress(Killed),
    ):
        yield


class Notices(Progress):
    def __init__(self):
        self.said = ""

    def notice(self, message):
        self.said += message


class Studying(RuleBasedStateMachine):
    """The model knows only what the user did: where each slide lies, what each list said, what was signed."""

    def __init__(self):
        super().__init__()
        self.home = Path(tempfile.mkdtemp()).resolve()
        self.out, self.options = self.home / "out", coarse_models(self.home / "models")
        self.at = {"a.png": 1, "b.png": 2, "c.png": 3}
        self.lists, self.signed = {}, set()
        for name, slide in self.at.items():
            self.write(name, slide)

    def teardown(self):
        shutil.rmtree(self.home)

    def write(self, name, slide):
        made_slides.write_image(self.home / name, picture(slide, 60 + 4 * slide))

    def shown(self):
        results = [result for result in load_results(self.out) if result.status == "ok"]
        assert len({result.mitoses for result in results}) == len(results)
        return {result.mitoses: result for result in results}

    def cases(self):
        return {slide: result.case for slide, result in self.shown().items()}

    def files(self):
        return {path: path.read_bytes() for path in self.out.rglob("*") if path.is_file()}

    @initialize()
    def begin(self):
        self.lists["one.csv"] = {"a.png": "P1", "b.png": "P1", "c.png": "P2"}
        self.analyze_list("one.csv")
        self.areas_mm2 = {slide: (r.epithelium_mm2, r.stroma_mm2) for slide, r in self.shown().items()}
        self.sign(1)
        self.sign(2)

    def analyze_list(self, name, **options):
        lines = (f"{image},{case},{MPP}" for image, case in self.lists[name].items())
        (self.home / name).write_text("\n".join(["image,case,mpp", *lines]))
        return analyze(self.home / name, self.out, **self.options | options)

    @rule(name=LISTS, rows=st.dictionaries(NAMES, CASES, min_size=1), kill=KILLS)
    def run_new_list(self, name, rows, kill):
        self.lists[name] = rows
        self.run_list(name, kill)

    @rule(name=LISTS, kill=KILLS)
    def run_list(self, name, kill):
        rows, before, notices = (
            self.lists.setdefault(name, dict(self.lists["one.csv"])),
            self.shown(),
            Notices(),
        )
        if kill is not None:
            with killed_after(kill):
                self.analyze_list(name, progress=notices)
            self.reviewed_figures_are_whole_or_empty()
        self.analyze_list(name, progress=notices)
        after, named = (
            self.shown(),
            {self.at[image]: case for image, case in rows.items() if image in self.at},
        )
        assert {slide: after[slide].case for slide in named} == named  # rule 1: the later list wins
        for slide, result in before.items():
            image = result.path.name
            if slide in after and slide not in named:
                assert after[slide].case == result.case
            if slide not in after:  # rule 2: a row that still names its place has another slide there
                assert image in self.at or image not in rows
            if kill is None and result.case and (slide not in after or after[slide].case != result.case):
                assert result.case in notices.said
        for image, case in rows.items():  # rule 3: a slide that could not be had empties its case
            is_kept = any((each.path.name, each.case) == (image, case) for each in after.values())
            if image not in self.at and not is_kept:
                (row,) = [row for row in case_rows(load_results(self.out)) if row["case"] == case]
                assert row["reviewed_mitoses"] is None

    @rule(slide=SLIDES)
    def drop_from_one_of_two_lists(self, slide):
        """Rule 2, for a slide that both lists name."""
        for image in [image for image, there in self.at.items() if there == slide]:
            for name in ("one.csv", "two.csv"):
                self.run_new_list(name, self.lists.get(name, {}) | {image: "P1"}, None)
            self.run_new_list("two.csv", {"gone.png": "P3"}, None)
            assert self.cases()[slide] == "P1"

    @rule(name=st.one_of(NAMES, st.just(".")), kill=KILLS)
    def run_without_a_list(self, name, kill):
        before = {slide: case for slide, case in self.cases().items() if case}
        for writes in (kill, None) if self.at else ():
            with killed_after(writes):
                analyze(self.home / name, self.out, mpp=MPP, **self.options)
        assert {slide: case for slide, case in self.cases().items() if case} == before  # rules 1 and 2

    @rule(slide=SLIDES, name=NAMES)
    def move_or_put_back(self, slide, name):
        """Whatever lay there is missing from now on."""
        self.take_away(slide)
        self.write(name, slide)
        self.at[name] = slide

    @rule(slide=SLIDES)
    def take_away(self, slide):
        for name in [name for name, there in self.at.items() if there == slide]:
            (self.home / name).unlink()
            del self.at[name]

    @rule(slide=SLIDES)
    def sign(self, slide):
        if result := self.shown().get(slide):
            sign_all(result.folder)
            self.signed.add(result.folder)

    @precondition(lambda self: self.at)
    @rule(data=st.data())
    def overwrite_while_it_is_read(self, data):
        """Rule 5, which `figures_are_each_slides_own` then checks."""
        name, place = data.draw(st.sampled_from(sorted(self.at))), one_slide.place
        shutil.rmtree(self.out / ".findings", ignore_errors=True)

        def overwriting(*arguments):
            made_slides.write_image(self.home / name, picture(0, 76))
            return place(*arguments)

        with mock.patch.object(one_slide, "place", overwriting):
            (result,) = analyze(self.home / name, self.out, mpp=MPP, **self.options | {"hotspot_area": 0.15})
        assert "changed while it was read" in result.error
        self.write(name, self.at[name])

    @rule(case=CASES, kill=KILLS)
    def remove(self, case, kill):
        """Rule 4."""
        others = {result.folder for result in self.shown().values() if result.case not in (case, None)}
        own = [result.folder for result in self.shown().values() if result.case == case]
        theirs = {path: content for path, content in self.files().items() if path.parent in others}
        for writes in (kill, None):
            with killed_after(writes):
                remove_case(self.out, case)
        assert others <= {result.folder for result in self.shown().values()}
        assert theirs.items() <= self.files().items()
        assert not any(folder.exists() for folder in own)
        marks = (f'"{case}"'.encode(), f",{case},".encode(), f">{case}<".encode())
        assert not [path for path, content in self.files().items() if any(mark in content for mark in marks)]
        self.signed = {folder for folder in self.signed if folder.exists()}

    @invariant()
    def reviewed_figures_are_whole_or_empty(self):
        results = load_results(self.out)
        for row in case_rows(results):
            own = [result.reviewed_mitoses for result in results if result.case == row["case"]]
            assert row["reviewed_mitoses"] == (None if None in own else sum(own))

    @invariant()
    def no_review_is_lost_or_anothers(self):
        assert all((folder / "review.json").exists() for folder in self.signed)
        for slide, result in self.shown().items():
            assert result.reviewed_mitoses == (slide if result.folder in self.signed else None)

    @invariant()
    def figures_are_each_slides_own(self):
        for slide, result in self.shown().items():
            assert (result.epithelium_mm2, result.stroma_mm2) == self.areas_mm2[slide]

    @invariant()
    def reading_writes_nothing(self):
        before = self.files()
        load_results(self.out)
        assert self.files() == before


TestStudying = Studying.TestCase
TestStudying.settings = settings(max_examples=15, stateful_step_count=15)
