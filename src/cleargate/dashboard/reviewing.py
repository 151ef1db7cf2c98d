"""The review page: the queue, decisions, holds, approvals and promotion.

The rules are those of the commands. Each form names what it was shown for, and is refused if that
has changed since.
"""

from collections.abc import Callable
from dataclasses import asdict
from functools import wraps
from typing import Any
from urllib.parse import quote

from starlette.responses import Response

from cleargate.dashboard.awaiting import awaiting, count_awaiting, require_can_ship
from cleargate.dashboard.pages import REVIEWER, Visit
from cleargate.errors import CleargateError, InputError, Refusal, place
from cleargate.ledger import Ledger
from cleargate.model.fingerprint import fingerprint
from cleargate.model.signature import person
from cleargate.monitor.review import holds, listing, promotion
from cleargate.monitor.review.decisions import ReviewDecision, overruled, record_review
from cleargate.monitor.review.drafting import Draft
from cleargate.monitor.review.paths import DoubtfulPath, Paths
from cleargate.posts.decisions import post_approval, post_ended_holds, post_withdrawal
from cleargate.release import approvals
from cleargate.reports import words
from cleargate.reports.diff import marked
from cleargate.reports.html.site import as_shown
from cleargate.reports.views import review as wording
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
    shared = {"counts": listing.counts(pages.store), "holds": Ledger(pages.store).holds}
    shared |= {"to_approve": count_awaiting(pages), "wording": wording, "fields": visit.fields}
    return visit.page(template, 400 if fault else 200, fault=str(fault or ""), **shared, **values)


def _filter(visit: Visit) -> listing.Filter:
    return listing.Filter(visit.field("why"), visit.field("path"), visit.field("find").strip())


def queue(visit: Visit, fault: Fault = None) -> Response:
    """`ref` names the execution, or else `at` counts the skipped. `done` is the last decided."""
    store, at, wanted = visit.pages.store, visit.number("at"), _filter(visit)
    query = {name: value for name, value in asdict(wanted).items() if value}
    waiting = listing.entries(store, limit=None if query else at + 1)
    waiting = list(filter(wanted.matches, waiting))
    if ref := visit.field("ref"):
        entry: listing.QueueEntry | None = listing.entry(store, ref)
    elif len(waiting) > at:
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
        query=query,
        matching=len(waiting),
        answers=marked(entry.item.live_output, entry.item.output) if entry else None,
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
    held = [hold.name for hold in Ledger(visit.pages.store).active_holds]
    [made] = record_review(
        visit.pages.suite,
        visit.field("ref"),
        seen=visit.fields.get("seen"),
        agree=choice == "agree",
        right_path=right,
        new_path=visit.field("new_path") == right,
        by=person(visit.field("by")),
        **{name: visit.field(name) for name in ("note", "must_say", "must_not_say")},
    )
    post_ended_holds(visit.pages.suite, held)
    return visit.go("/review", at=visit.number("at"), done=made.ref, **asdict(_filter(visit)))


def decided(visit: Visit) -> Response:
    start = visit.number("from")
    found = listing.decided_entries(visit.pages.store, start, PAGE)
    return _page(visit, "decided.html", None, entries=found, start=start, page=PAGE)


def held(visit: Visit, fault: Fault = None) -> Response:
    return _page(visit, "holds.html", fault)


@_form_of(held)
def release(visit: Visit) -> Response:
    store, week = visit.pages.store, visit.field("week")
    active = {hold.name for hold in Ledger(store).active_holds if hold.week == week}
    if not active or active != set(visit.fields.getlist("hold")):
        raise Refusal("the holds changed after this page was shown.", "Read it again.")
    if not visit.field("reason").strip():
        raise InputError("a release needs a reason.", "Say why production may go on.")
    holds.release(store, person(visit.field("by")), visit.field("reason"), week)
    post_ended_holds(visit.pages.suite, active)
    return visit.go("/review/holds", done=week)


def shifts(visit: Visit, fault: Fault = None) -> Response:
    faults: list[str] = []
    runs = awaiting(visit.pages, faults)
    return _page(
        visit,
        "approvals.html",
        fault,
        runs=runs,
        faults=faults,
        done=visit.number("done"),
        passes=words.passes,
    )


@_form_of(shifts)
def approve(visit: Visit) -> Response:
    suite, ids = visit.pages.suite, visit.fields.getlist("id")
    run = find_run(suite.store, visit.field("run"))
    require_can_ship(visit.pages, run)
    ledger = Ledger(suite.store)
    withdrawn = approvals.withdrawals(ledger, run.run_id)
    if "withdrawals" in visit.fields and visit.number("withdrawals") != withdrawn:
        cause = "an approval of this run was withdrawn after this page was shown."
        raise Refusal(cause, "The history says who did that, and why.")
    only_signs = approvals.needs_sign_off(suite, ledger) and not approvals.awaiting_approval(
        ledger, run
    )
    if not (ids or only_signs):  # to `approve`, none means all
        raise InputError("no fixture is ticked.", "Tick those that you approve.")
    made = approvals.approve(suite, run, visit.field("by"), visit.field("note"), ids)
    post_approval(suite, run, made)
    return visit.go("/review/approvals", done=len(made.fixtures), signed=int(made.signs_off))


@_form_of(shifts)
def withdraw(visit: Visit) -> Response:
    suite, by, reason = visit.pages.suite, visit.field("by"), visit.field("note")
    run = find_run(suite.store, visit.field("run"))
    approvals.withdraw(suite, run.run_id, by, reason)
    post_withdrawal(suite, run, by, reason)
    return visit.go("/review/approvals", withdrawn=1)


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
        dismissible=sorted(preview.skipped.keys() - listing.promoted(suite.store)),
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
    if set(map(_seal, shown.drafts)) != set(seals):
        raise Refusal("a review or the suite changed after this page was shown.", "Read it again.")
    edits = {draft.ref: _edits(visit, draft) for draft in shown.drafts}
    edited = promotion.preview(suite, refs, edits)
    for ref, why in edited.skipped.items():
        raise InputError(f"{ref}: {why}")
    return visit.go("/review/promote", done=len(promotion.promote(suite, edited)))


@_form_of(drafts)
def dismiss(visit: Visit) -> Response:
    """Takes only what cannot be promoted off the list."""
    suite = load_suite(visit.pages.suite.path)
    skipped = promotion.preview(suite).skipped
    promotion.dismiss(
        suite.store, [ref for ref in visit.fields.getlist("skipped") if ref in skipped]
    )
    return visit.go("/review/promote")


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
