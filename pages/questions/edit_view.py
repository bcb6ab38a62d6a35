"""The grid editor for a saved set. Edits are a draft until they are saved as the next version."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from thinkworth.pages.components.drafts import get_drafts
from thinkworth.pages.components.pagination import paginate_items
from thinkworth.pages.questions import widgets
from thinkworth.pages.session import catch_user_errors, get_workspace, open_page
from thinkworth.pages.text import escape_markdown, render_text
from thinkworth.runner.errors import ConflictError
from thinkworth.runner.service.questions.grid_edits import GridEdits
from thinkworth.runner.service.questions.sets import SetSummary


def get_edit_draft(versions: Sequence[SetSummary]) -> dict[str, Any]:
    """Return the set's draft, if any: `set_id`, the version that is being edited, and `edits`, a GridEdits."""
    return get_drafts(f"edit_{versions[-1].id}")  # The first version's id survives renames and later versions.


def render_edit_view(selected_set: SetSummary, versions: Sequence[SetSummary]) -> None:
    """Render the grid editor. `versions` lists this set's versions, newest first."""
    sets, draft = get_workspace().sets, get_edit_draft(versions)
    base_set = next((version for version in versions if version.id == draft.get("set_id")), None)
    edits = GridEdits.model_validate(draft["edits"]) if base_set else GridEdits()
    base_set = base_set or selected_set
    st.title(escape_markdown(f"Edit {base_set.name}"), anchor=False)
    st.caption(
        "Double-click a cell to change it. Tick a row's left edge and press Delete to remove it. New rows go at the "
        "end of the set. Fields that the grid does not show are kept, and runs keep the version that they asked."
    )
    search, grid_area = widgets.render_search_box(), st.container()
    matches = sets.search_questions(base_set.id, search)
    page_positions = paginate_items(matches, widgets.QUESTIONS_PER_PAGE, "page", in_url=True)
    with grid_area:
        grid = widgets.render_grid(
            f"edit_{base_set.id}_{hash(tuple(page_positions))}",
            lambda: sets.get_questions_at(
                base_set.id, sorted({*page_positions, *edits.positions}), include_accepted=False
            ),
            edits,
        )
    draft.clear()
    if grid.edits != GridEdits():
        draft.update(set_id=base_set.id, edits=grid.edits.model_dump(mode="json"))
    revision = grid.revision.model_copy(update={"literal_answers": True})
    if grid.errors:
        widgets.render_errors(grid.errors)
    notices = st.container()
    with notices:
        _render_accepted_answers(base_set, grid)
        if conflicting_ids := st.session_state.get(f"conflicting_ids_{base_set.id}"):
            advice = "The grid has both people's changes, and yours where you changed the same cell. Check it."
            message = f"You both changed {', '.join(conflicting_ids)}. {advice}"
            st.warning(escape_markdown(message), icon=":material/merge:")
    row_counts = {"changed": len(revision.replaced), "removed": len(revision.removed), "added": len(revision.added)}
    changes = ", ".join(f"{count} {name}" for name, count in row_counts.items() if count)
    with st.container(horizontal=True, vertical_alignment="center"):
        try:
            sets.require_latest_version(base_set.id)
        except ConflictError as error:
            notices.error(escape_markdown(f"Your edits are not saved. {error}"), icon=":material/error:")
            label = f"Apply my edits to version {versions[0].version}"
            if st.button(label, key="rebase_edits", icon=":material/merge:", type="primary"):
                _rebase_draft(draft, grid.edits, base_set, versions[0])
        else:
            kwargs: dict[str, Any] = {"icon": ":material/save:", "type": "primary", "disabled": bool(grid.errors)}
            if st.button("Save as a new version", key="save_edits", **kwargs) and not grid.errors:
                with notices, catch_user_errors(), st.spinner("Saving…"):
                    widgets.open_saved_set(sets.revise_set(base_set.id, revision), versions, draft)
        if st.button("Discard the edits" if draft else "Cancel", key="cancel_edits", icon=":material/close:"):
            draft.clear()
            open_page("questions", set=selected_set.id)
        st.caption("" if grid.errors else changes or "No changes yet")
    if not grid.errors and (edited_questions := revision.replaced | dict(enumerate(revision.added, base_set.size))):
        widgets.render_questions(edited_questions, "changes")


def _render_accepted_answers(base_set: SetSummary, grid: widgets.GridResult) -> None:
    lines = [
        f"{question.id}: {' | '.join(answers)}"
        for position, question in get_workspace().sets.get_questions_at(base_set.id, list(grid.originals)).items()
        if (answers := [answer for answer in question.answers if answer not in grid.originals[position].answers])
    ]
    if lines:
        explanation = (
            "These answers were accepted in review, and count until they are revoked or you change more of their "
            "question than its id and category. To make one part of the key, type it under Also accepted."
        )
        render_text("\n".join([explanation, *lines]), "quiet scroll prose")


def _rebase_draft(draft: dict[str, Any], edits: GridEdits, base_set: SetSummary, latest_set: SetSummary) -> None:
    sets = get_workspace().sets
    originals = sets.get_questions_at(base_set.id, sorted(edits.positions), include_accepted=False)
    rebased_edits, conflicting_ids = edits.rebase_edits(originals, sets.find_successors(latest_set.id, originals))
    draft.update(set_id=latest_set.id, edits=rebased_edits.model_dump(mode="json"))
    st.session_state[f"conflicting_ids_{latest_set.id}"] = conflicting_ids
    open_page("questions", set=latest_set.id, view="edit")
