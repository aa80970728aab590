"""Keeping a survey step on record, for the boxes that its runs get later."""

from collections.abc import Iterable
from dataclasses import replace

from wildfo import store
from wildfo.records import TRUTH
from wildfo.store import flags, imports
from wildfo.survey.decisions import Decision, Step, with_decision


def remember(selection: store.Selection, runs: Iterable[str], decision: Decision) -> str:
    """Store a step that was made on a selection, and say in a sentence what it means for later boxes."""
    # Later labels are a person's word, and no earlier decision overrules that.
    if not (runs := [run for run in runs if run != TRUTH]):
        return ""
    if not (scoped := _scoped(selection, decision)):
        return "This holds for the chosen images only, and changes nothing for the boxes that come later."
    earlier = flags.decisions(selection.dataset, runs)
    flags.DECISIONS.write(selection.dataset, {run: with_decision(earlier[run], scoped) for run in runs})
    where = f" on images tagged {scoped.tag}" if scoped.tag else " at these deployments" if scoped.deployments else ""
    return f"This also holds for the boxes that come later{where}."


def _scoped(selection: store.Selection, decision: Decision) -> Decision | None:
    if selection.is_whole or decision.deployments:
        return decision
    if selection.tag is not None and selection.ids is None and len(selection.conditions) == 1:
        return replace(decision, tag=selection.tag)
    # A view does not say which later images it would have chosen, so it never starts a step for them.
    if not decision.undo and decision.step != Step.ZONES:
        return None
    chosen, every = (imports.count_by(each, "deployment") for each in (selection, selection.whole()))
    if chosen == every:
        return decision
    whole = sorted(name for name, images in chosen.items() if name and images == every[name])
    return replace(decision, deployments=tuple(whole)) if whole else None
