"""Which of two packages that changed together made a difference, from the two mixed pairs."""

from enum import StrEnum

from app.rules.changes import ChangeKind, Side, compare


class Blame(StrEnum):
    TORCH = "torch"
    TRANSFORMERS = "transformers"
    EITHER = "either alone"
    TOGETHER = "only both together"
    UNCLEAR = "unclear"


def blame(before: Side, after: Side, new_torch_only: Side | None, new_transformers_only: Side | None) -> Blame | None:
    """None until both mixed pairs have been run."""
    if new_torch_only is None or new_transformers_only is None:
        return None
    match _shows_it(before, after, new_torch_only), _shows_it(before, after, new_transformers_only):
        case True, True:
            return Blame.EITHER
        case False, False:
            return Blame.TOGETHER
        case (True, _) | (None, False):
            return Blame.TORCH
        case (_, True) | (False, None):
            return Blame.TRANSFORMERS
    return Blame.UNCLEAR


def _shows_it(before: Side, after: Side, mixed: Side) -> bool | None:
    """None when it is like neither side, as where the two packages do not work together."""
    for shown, side in ((True, after), (False, before)):
        difference = compare(side, mixed)
        only_the_cause = difference and difference.kind is ChangeKind.CHANGED and mixed.verdict is side.verdict
        if difference is None or (only_the_cause and before.verdict is not after.verdict):
            return shown
    return None
