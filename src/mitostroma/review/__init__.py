"""A reader's work: the steps, the log that holds them, and what stands signed in it."""

from mitostroma.review.log import (
    Action,
    Cancel,
    Decide,
    Draw,
    Enter,
    Offer,
    Open,
    Pin,
    Review,
    ReviewError,
    SignOff,
    Withdraw,
)
from mitostroma.review.signatures import Reviewed, as_signed, signatures, what_stands

__all__ = [
    "Action",
    "Cancel",
    "Decide",
    "Draw",
    "Enter",
    "Offer",
    "Open",
    "Pin",
    "Review",
    "ReviewError",
    "Reviewed",
    "SignOff",
    "Withdraw",
    "as_signed",
    "signatures",
    "what_stands",
]
