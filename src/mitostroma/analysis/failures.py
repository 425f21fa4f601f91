"""Whatever goes wrong with an input becomes its outcome, and stops no other."""

import errno
from pathlib import Path
from typing import cast

import cv2

from mitostroma.analysis import log
from mitostroma.errors import MitostromaError, OutOfRange
from mitostroma.measure.columns import Reason
from mitostroma.results.roster import Outcome
from mitostroma.survey.mask import NotHE, NoTissue

REASONS: dict[type[Exception], Reason] = {NoTissue: "no_tissue", NotHE: "not_he"}


def failure(slide: Path, error: Exception, out: Path) -> Outcome:
    message = _explain(slide, error, out).encode(errors="backslashreplace").decode()
    reason = cast(Reason, error.reason) if isinstance(error, OutOfRange) else REASONS.get(type(error))
    return Outcome(status="failed", reason=reason or "failed", error=message)


def _explain(slide: Path, error: Exception, out: Path) -> str:
    if isinstance(error, MitostromaError):
        return str(error)
    if isinstance(error, MemoryError) or (isinstance(error, cv2.error) and error.code == cv2.Error.StsNoMem):
        return f"{slide}: the memory ran out. Close other programs or give fewer --workers, and run again."
    if isinstance(error, OSError):
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = f"Free some space for {out}" if is_full else f"Check the drive and the permissions of {out}"
        return f"{slide}: {error}. {remedy}, then run the same command again."
    log.debug("Unexpected error in %s", slide, exc_info=error)
    return f"{slide}: unexpected {type(error).__name__} ({error}). If it recurs, report it."
