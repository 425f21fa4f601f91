"""What a blind reader's slide page is sent. Whatever is not named here stays on the server."""

from typing import Any

from mitostroma.measure.columns import MEASUREMENTS

Json = dict[str, Any]

_TELL_NO_SCORE = (
    *("version", "revision", "steps", "analysis", "outlines", "warnings", "slide", "has_candidates"),
    *("stage", "obstacles", "sign_offs", "has_later_analysis", "pin_um", "tubules", "pleomorphism"),
    *("has_cells", "chosen", "bed_notes", "notes", "cutoffs", "grade"),  # these two wait for her verdicts
)


def blinded(state: Json) -> Json:
    """She gets the count of what she has decided, and the stroma of a bed that she has signed."""
    shown, sign_off = {"bed_source", "tumor_bed_mm2"}, state["sign_offs"].get("bed")
    if sign_off and not sign_off["lapsed"]:
        shown |= {name for name, row in MEASUREMENTS.items() if row.part == "bed"}
    if state["chosen"] is not None and not state["spots"][state["chosen"]]["undecided"]:
        shown |= {"hotspot_count", "hotspot_mm2", "mitotic_score", "score_range"}
    spots = [_spot(spot) for spot in state["spots"]]
    offered = {row[:2] for spot in spots for row in spot["candidates"] + spot["near_misses"]}
    return {key: state[key] for key in _TELL_NO_SCORE} | {
        "automatic": None,
        "measurements": {
            name: value if name in shown else None for name, value in state["measurements"].items()
        },
        "spots": spots,
        "marks": _rows([row for row in state["marks"] if row[3] or row[:2] in offered]),
    }


def _spot(spot: Json) -> Json:
    candidates, near_misses = _rows(spot["candidates"]), _rows(spot["near_misses"])
    return {
        key: spot[key] for key in ("circle", "number", "area_mm2", "is_pinned", "is_rival", "undecided")
    } | {
        "count": sum(bool(verdict and counts) for *_, verdict, counts in candidates + near_misses),
        "score": None if spot["undecided"] else spot["score"],
        "candidates": candidates,
        "near_misses": near_misses,
    }


def _rows(rows: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """From left to right, since their order would tell their confidence."""
    return sorted((x_um, y_um, None, verdict, counts) for x_um, y_um, _, verdict, counts in rows)
