"""The review page: the queue, approvals, and promotion. The rules are those of the commands."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import wraps
from typing import Any
from urllib.parse import quote

from starlette.responses import Response

from cleargate.dashboard.pages import REVIEWER, Visit, go
from cleargate.errors import InputError, Refusal, place
from cleargate.gate.result import FixtureResult
from cleargate.model.fingerprint import fingerprint
from cleargate.model.signature import person
from cleargate.monitor.review import listing, promotion
from cleargate.monitor.review.decisions import known_paths, record_review
from cleargate.monitor.review.drafting import Draft
from cleargate.monitor.review.holds import active_holds
from cleargate.release import approvals
from cleargate.release.candidate import DAYS
from cleargate.reports.review_terminal import hold_line
from cleargate.runs.run import Run, find_run
from cleargate.suite.load import load_suite

YEAR = 365 * 86_400

Form = Callable[[Visit], Response]


def _form_of(page: Callable[[Visit, str], Response]) -> Callable[[Form], Form]:
    """A refused form shows its page again, with the cause and with what was typed."""

    def wrap(form: Form) -> Form:
        @wraps(form)
        def handle(visit: Visit) -> Response:
            try:
                response = form(visit)
            except (InputError, Refusal) as error:
                return page(visit, str(error))
            if by := visit.field("by").strip():
                response.set_cookie(REVIEWER, quote(by), YEAR, httponly=True)
            return response

        return handle

    return wrap


def _page(visit: Visit, template: str, fault: str, **values: Any) -> Response:
    counts, unapproved = listing.counts(visit.pages.store), _unapproved(visit)
    shared = {"counts": counts, "unapproved": unapproved, "note": visit.field("note")}
    return visit.page(template, 400 if fault else 200, fault=fault, **shared, **values)


def queue(visit: Visit, fault: str = "") -> Response:
    """`at` counts the skipped executions, `ref` names one to see again, `done` the last decided."""
    store, at = visit.pages.store, visit.number("at")
    if ref := visit.field("ref"):
        entry: listing.QueueEntry | None = listing.entry(store, ref)
    elif len(waiting := listing.entries(store, limit=at + 1)) > at:
        entry = waiting[at]
    else:
        at, entry = 0, next(iter(waiting), None)
    return _page(
        visit,
        "queue.html",
        fault,
        entry=entry,
        at=at,
        done=listing.entry(store, done) if (done := visit.field("done")) else None,
        paths=known_paths(visit.pages.suite),
        holds=[hold_line(hold) for hold in active_holds(store)],
    )


@_form_of(queue)
def review(visit: Visit) -> Response:
    [made] = record_review(
        visit.pages.suite,
        visit.field("ref"),
        agree="agree" in visit.fields,
        right_path="" if "agree" in visit.fields else visit.field("right_path"),
        note=visit.field("note"),
        by=person(visit.field("by")),
    )
    return go("/review", at=visit.number("at"), done=made.ref)


def _unapproved(visit: Visit) -> list[tuple[Run, list[FixtureResult]]]:
    """Of each version and model, the newest full run, if it could still ship."""
    store, since = visit.pages.store, datetime.now(UTC) - timedelta(days=DAYS)
    newest = {
        (one.prompt_version, one.model): one
        for one in reversed(visit.pages.history.read().briefs)
        if one.kind == "run" and one.whole and one.fresh and one.started_at > since
    }
    ids = sorted((one.run_id for one in newest.values() if one.needs_approval), reverse=True)
    runs = [visit.pages.run(id) for id in ids]
    return [(run, waiting) for run in runs if (waiting := approvals.awaiting_approval(store, run))]


def shifts(visit: Visit, fault: str = "") -> Response:
    return _page(visit, "approvals.html", fault, done=visit.number("done"))


@_form_of(shifts)
def approve(visit: Visit) -> Response:
    store = visit.pages.store
    if not (ids := visit.fields.getlist("id")):  # to `approve`, none means all
        raise InputError("no fixture is ticked.", "Tick those that you approve.")
    run = find_run(store, visit.field("run"))
    made = approvals.approve(store, run, visit.field("by"), visit.field("note"), ids)
    return go("/review/approvals", done=len(made.fixtures))


def drafts(visit: Visit, fault: str = "") -> Response:
    suite = load_suite(visit.pages.suite.path)  # its fixtures change as they are promoted
    preview = promotion.preview(suite, visit.fields.getlist("ref"))
    return _page(
        visit,
        "promotion.html",
        fault,
        preview=preview,
        file=place(preview.file),
        seal=_seal,
        done=visit.number("done"),
    )


@_form_of(drafts)
def promote(visit: Visit) -> Response:
    """Writes only text that the person was shown."""
    if not (seals := visit.fields.getlist("draft")):
        raise InputError("no disagreement is ticked.", "Tick those that should become fixtures.")
    suite = load_suite(visit.pages.suite.path)
    preview = promotion.preview(suite, [seal.partition(" ")[0] for seal in seals])
    if {_seal(one) for one in preview.drafts} != set(seals):
        raise Refusal("a review or the suite changed after this page was shown.", "Read it again.")
    return go("/review/promote", done=len(promotion.promote(suite, preview)))


def _seal(draft: Draft) -> str:
    return f"{draft.ref} {fingerprint(draft.fixture)}"
