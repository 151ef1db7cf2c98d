"""The review page: the queue, decisions, holds, approvals and promotion.

The rules are those of the commands. Each form names what it was shown for, and is refused if that
has changed since.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import quote

from starlette.responses import Response

from cleargate.dashboard.awaiting import awaiting, count_awaiting, require_can_ship
from cleargate.dashboard.pages import REVIEWER, Visit, go
from cleargate.errors import CleargateError, InputError, Refusal, place
from cleargate.model.fingerprint import fingerprint
from cleargate.model.signature import person
from cleargate.monitor.review import holds, listing, promotion
from cleargate.monitor.review.decisions import ReviewDecision, overruled, record_review
from cleargate.monitor.review.drafting import Draft
from cleargate.monitor.review.paths import DoubtfulPath, Paths
from cleargate.release import approvals
from cleargate.reports import review_terminal as wording
from cleargate.reports.decision_posts import post_approval, post_ended_holds
from cleargate.reports.html.site import as_shown
from cleargate.runs.run import find_run
from cleargate.suite.load import load_suite

YEAR = 365 * 86_400
PAGE = 50
_TYPED = ("right_path", "note", "must_say", "must_not_say")

Fault = CleargateError | None
Form = Callable[[Visit], Response]


def _form_of(page: Callable[[Visit, Fault], Response]) -> Callable[[Form], Form]:
    """A refused form shows its page again, with the cause and with what was typed and ticked."""

    def wrap(form: Form) -> Form:
        @wraps(form)
        def handle(visit: Visit) -> Response:
            try:
                response = form(visit)
            except CleargateError as error:
                response = page(visit, error)
            if by := visit.field("by").strip():
                response.set_cookie(REVIEWER, quote(by), YEAR, httponly=True)
            return response

        return handle

    return wrap


def _page(visit: Visit, template: str, fault: Fault, **values: Any) -> Response:
    pages = visit.pages
    shared = {"counts": listing.counts(pages.store), "holds": holds.holds(pages.store)}
    shared |= {"to_approve": count_awaiting(pages), "wording": wording, "fields": visit.fields}
    return visit.page(template, 400 if fault else 200, fault=str(fault or ""), **shared, **values)


def queue(visit: Visit, fault: Fault = None) -> Response:
    """`ref` names the execution, or else `at` counts the skipped. `done` is the last decided."""
    store, at = visit.pages.store, visit.number("at")
    if ref := visit.field("ref"):
        entry: listing.QueueEntry | None = listing.entry(store, ref)
    elif len(waiting := listing.entries(store, limit=at + 1)) > at:
        entry = waiting[at]
    else:
        at, entry = 0, next(iter(waiting), None)
    done = listing.entry(store, name) if (name := visit.field("done")) else None
    paths, made = Paths(visit.pages.suite), entry.decision if entry else None
    own = made if made and made.is_by(visit.reviewer) else None
    typed = {name: visit.field(name) for name in ("choice", *_TYPED)}
    doubt = fault.cause if isinstance(fault, DoubtfulPath) else ""
    return _page(
        visit,
        "queue.html",
        InputError(doubt) if doubt else fault,
        entry=entry,
        at=at,
        done=done,
        replaced=overruled(store).get(done.item.ref) if done else None,
        paths=paths,
        own=own,
        doubt=doubt,
        form=_filled_in(own, paths) if own and not fault else typed,
    )


def _filled_in(made: ReviewDecision, paths: Paths) -> dict[str, str]:
    """The form as it gave this decision."""
    form = {name: getattr(made, name) for name in _TYPED}
    if made.agree or not made.right_path:
        return form | {"choice": "agree" if made.agree else "bad", "right_path": ""}
    return form | {"choice": f"path:{made.right_path}" if paths.listed else "typed"}


@_form_of(queue)
def review(visit: Visit) -> Response:
    """`choice` is agree, bad, typed or path:NAME. A program may send `agree` or `right_path`."""
    implied = "agree" if "agree" in visit.fields else "typed"
    choice, _, path = (visit.field("choice") or implied).partition(":")
    right = visit.field("right_path").strip() if choice == "typed" else path
    if choice not in ("agree", "bad") and not right:
        raise InputError("a disagreement needs the right path.", "Choose it, or type it.")
    phrases = ("must_say", "must_not_say") if choice == "bad" else ()
    held = [hold.name for hold in holds.active_holds(visit.pages.store)]
    [made] = record_review(
        visit.pages.suite,
        visit.field("ref"),
        seen=visit.fields.get("seen"),
        agree=choice == "agree",
        right_path=right,
        new_path=visit.field("new_path") == right,
        by=person(visit.field("by")),
        **{name: visit.field(name) for name in ("note", *phrases)},
    )
    post_ended_holds(visit.pages.suite, held)
    return go("/review", at=visit.number("at"), done=made.ref)


def decided(visit: Visit) -> Response:
    start = visit.number("from")
    found = listing.decided_entries(visit.pages.store, start, PAGE)
    return _page(visit, "decided.html", None, entries=found, start=start, page=PAGE)


def held(visit: Visit, fault: Fault = None) -> Response:
    return _page(visit, "holds.html", fault)


@_form_of(held)
def release(visit: Visit) -> Response:
    store, week = visit.pages.store, visit.field("week")
    active = {hold.name for hold in holds.active_holds(store) if hold.week == week}
    if not active or active != set(visit.fields.getlist("hold")):
        raise Refusal("the holds changed after this page was shown.", "Read it again.")
    if not visit.field("reason").strip():
        raise InputError("a release needs a reason.", "Say why production may go on.")
    holds.release(store, person(visit.field("by")), visit.field("reason"), week)
    post_ended_holds(visit.pages.suite, active)
    return go("/review/holds", done=week)


def shifts(visit: Visit, fault: Fault = None) -> Response:
    faults: list[str] = []
    runs = awaiting(visit.pages, faults)
    return _page(
        visit, "approvals.html", fault, runs=runs, faults=faults, done=visit.number("done")
    )


@_form_of(shifts)
def approve(visit: Visit) -> Response:
    store = visit.pages.store
    if not (ids := visit.fields.getlist("id")):  # to `approve`, none means all
        raise InputError("no fixture is ticked.", "Tick those that you approve.")
    run = find_run(store, visit.field("run"))
    require_can_ship(visit.pages, run)
    made = approvals.approve(store, run, visit.field("by"), visit.field("note"), ids)
    post_approval(visit.pages.suite, run, made)
    return go("/review/approvals", done=len(made.fixtures))


def drafts(visit: Visit, fault: Fault = None) -> Response:
    suite = load_suite(visit.pages.suite.path)  # its fixtures change as they are promoted
    preview = promotion.preview(suite, visit.fields.getlist("ref"))
    return _page(
        visit,
        "promotion.html",
        fault,
        preview=preview,
        file=place(preview.file),
        seal=_seal,
        page=PAGE,
        done=visit.number("done"),
    )


@_form_of(drafts)
def promote(visit: Visit) -> Response:
    """Writes only text that the person was shown, or typed."""
    if not (seals := visit.fields.getlist("draft")):
        raise InputError("no disagreement is ticked.", "Tick those that should become fixtures.")
    suite = load_suite(visit.pages.suite.path)
    refs = [seal.partition(" ")[0] for seal in seals]
    shown = promotion.preview(suite, refs)
    if {_seal(one) for one in shown.drafts} != set(seals):
        raise Refusal("a review or the suite changed after this page was shown.", "Read it again.")
    edited = promotion.preview(suite, refs, {one.ref: _edits(visit, one) for one in shown.drafts})
    for ref, why in edited.skipped.items():
        raise InputError(f"{ref}: {why}")
    return go("/review/promote", done=len(promotion.promote(suite, edited)))


def _edits(visit: Visit, draft: Draft) -> dict[str, str]:
    """The texts that came back changed. A browser sends every line end as CRLF."""
    edits, seal = {}, _seal(draft)
    for name, text in draft.free_text.items():
        typed = visit.fields.get(f"{seal} {name}", text).replace("\r\n", "\n")
        if typed not in (text.replace("\r\n", "\n"), as_shown(text)):
            edits[name] = typed
    return edits


def _seal(draft: Draft) -> str:
    return f"{draft.ref} {fingerprint(draft.fixture)}"
