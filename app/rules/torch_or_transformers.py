"""Which of two things that changed together made a difference, from runs in which only one of them has."""

from enum import StrEnum

from canitrace.app.rules.changes import ChangeKind, Side, compare


class Blame(StrEnum):
    TORCH = "torch"
    TRANSFORMERS = "transformers"
    EITHER = "either alone"
    TOGETHER = "only both together"
    UNCLEAR = "unclear"


class Mover(StrEnum):
    """Behind a change in a model that was edited between two runs of a sweep."""

    EDIT = "edit"
    COLUMN = "column"
    UNCLEAR = "unclear"


def mover(before: Side, after: Side, edit_only: Side | None) -> Mover:
    shown = edit_only and _shows_it(before, after, edit_only)
    return Mover.UNCLEAR if shown is None else Mover.EDIT if shown else Mover.COLUMN


def blame(before: Side, after: Side, new_torch_only: Side | None, new_transformers_only: Side | None) -> Blame | None:
    """None until both mixed pairs have been run."""
    if new_torch_only is None or new_transformers_only is None:
        return None
    return blame_by(_shows_it(before, after, new_torch_only), _shows_it(before, after, new_transformers_only))


def blame_by(with_new_torch: bool | None, with_new_transformers: bool | None) -> Blame:
    """Each says whether the difference shows there, if that could be told."""
    match with_new_torch, with_new_transformers:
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
