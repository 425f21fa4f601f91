"""Dividing cases between train, val and test."""

import hashlib
from collections import defaultdict
from dataclasses import replace

from mitostroma.datasets import Sample, Split, read_points
from mitostroma.errors import InputError
from mitostroma.inputs.tables import name_key

HELD_OUT_SHARE = 0.15  # for val, and again for test
FEWEST_CASES_FOR_TEST = 4


def split_by_case(samples: list[Sample], notes: list[str]) -> list[Sample]:
    """Split by a hash of the case's name, so that neither the files' order nor chance matters.

    Samples arrive in train unless their set has a split of its own, which is kept.
    """
    cases: defaultdict[str, list[Sample]] = defaultdict(list)
    for sample in samples:
        cases[name_key(sample.case)].append(sample)
    splits = {case: _given_split(own) for case, own in cases.items()}
    given = set(splits.values()) - {"train"}
    shuffled = sorted(cases, key=lambda case: hashlib.sha256(case.encode(errors="replace")).digest())
    free = [case for case in shuffled if splits[case] == "train"]
    held = {case: set().union(*map(_kinds, cases[case])) for case in cases}

    def hold_out(split: Split, candidates: list[str], count: int) -> None:
        wanted = count - sum(splits[case] == split for case in candidates)
        for case in candidates:
            if wanted > 0 and splits[case] == "train" and _can_spare(case, held, splits):
                splits[case] = split
                wanted -= 1

    # Rare kinds of label go first, so that each gets into val: a val without mitoses picks no threshold.
    kinds = {kind: [case for case in free if kind in held[case]] for kind in set().union(*held.values())}
    groups = [group for _, group in sorted(kinds.items(), key=lambda item: (len(item[1]), item[0]))] + [free]
    for group in groups if "val" not in given else []:
        hold_out("val", group, max(round(HELD_OUT_SHARE * len(group)), 1))
    if "val" not in splits.values() and len(free) > 1:
        splits[free[0]] = "val"
        notes.append(f"Only the val case '{cases[free[0]][0].case}' has some of its labels. Add more cases.")
    for group in groups if not given else []:
        if len(group) >= FEWEST_CASES_FOR_TEST:
            hold_out("test", group, round(HELD_OUT_SHARE * len(group)))
    if "val" not in splits.values():
        notes.append("There is only one case to train on, so val is empty. Label a second patient.")
    return [replace(sample, split=splits[name_key(sample.case)]) for sample in samples]


def _given_split(samples: list[Sample]) -> Split:
    first, *others = sorted({sample.split for sample in samples})
    if others:
        raise InputError(
            f"The case '{samples[0].case}' is in more than one split: {' and '.join((first, *others))}. "
            "Keep each patient in one, or give --case-pattern if these are different patients."
        )
    return first


def _kinds(sample: Sample) -> set[str]:
    has_mitoses = sample.points and len(read_points(sample)[0])
    kinds = (sample.label, sample.mask and "mask", sample.cells and "cells", has_mitoses and "points")
    return {str(kind) for kind in kinds if kind} | {f"cohort {sample.cohort}"}


def _can_spare(case: str, held: dict[str, set[str]], splits: dict[str, Split]) -> bool:
    """Tell whether train would still have every kind of label without this case."""
    return all(
        any(other != case and splits[other] == "train" and kind in kinds for other, kinds in held.items())
        for kind in held[case]
    )
