"""The review page: the queue, decisions, holds, approvals and promotion.

The rules are those of the commands. Each form names what it was shown for, and is refused if that
has changed since.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from functools import wraps
from typing import Any
from urllib.parse import quote

from starlette.responses import Response

from cleargate.dashboard.briefs import Brief, readable
from cleargate.dashboard.pages import REVIEWER, Pages, Visit
from cleargate.errors import CleargateError, InputError, Refusal, place
from cleargate.gate.result import FixtureResult
from cleargate.ledger import Ledger
from cleargate.ledger.kinds import APPROVALS, WITHDRAWALS
from cleargate.model.fingerprint import fingerprint
from cleargate.model.release import Approval, person
from cleargate.model.value import value_class
from cleargate.monitor.review import holds, listing, promotion
from cleargate.monitor.review.decisions import ReviewDecision, overruled, record_review
from cleargate.monitor.review.drafting import FixtureDraft
from cleargate.monitor.review.paths import DoubtfulPath, Paths
from cleargate.posts.decisions import post_approval, post_ended_holds, post_withdrawal
from cleargate.release import approvals
from cleargate.release.candidate import DAYS, load_candidate
from cleargate.release.shipping import may_ship, require_run
from cleargate.reports import words
from cleargate.reports.diff import marked
from cleargate.reports.html.site import as_shown
from cleargate.reports.report import Case
from cleargate.reports.views import review as wording
from cleargate.reports.views.release import approval_sample
from cleargate.runs.run import KIND as RUNS
from cleargate.runs.run import Run, find_run
from cleargate.suite.load import load_suite

YEAR = 365 * 86_400
PAGE = 50
_TYPED = ("right_path", "note", "must_say", "must_not_say")

Fault = CleargateError | None
Form = Callable[[Visit], Response]


def _form_of(page: Callable[[Visit, Fault], Response]) -> Callable[[Form], Form]:
    """Marks a function as the handler of a form on this page.

    A refused form shows its page again, with the cause and with what was typed and ticked.
    """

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
    code = 400 if fault else 200
    return visit.page(template, code, fault=str(fault or ""), **shared, **values)


def _filter(visit: Visit) -> listing.Filter:
    return listing.Filter(visit.field("why"), visit.field("path"), visit.field("find").strip())


def queue(visit: Visit, fault: Fault = None) -> Response:
    """Shows one execution to review.

    The field `ref` names it, or else `at` counts the skipped. `done` is the last that was decided.
    """
    store, at, wanted = visit.pages.store, visit.number("at"), _filter(visit)
    query = {name: value for name, value in asdict(wanted).items() if value}
    limit = None if query else at + 1
    waiting = list(filter(wanted.matches, listing.entries(store, limit=limit)))
    if ref := visit.field("ref"):
        entry: listing.QueueEntry | None = listing.entry(store, ref)
    elif len(waiting) > at:
        entry = waiting[at]
    else:
        at, entry = 0, next(iter(waiting), None)
    done = replaced = None
    if visit.field("done"):
        done = listing.entry(store, visit.field("done"))
        replaced = overruled(store).get(done.item.ref)
    answers = own_decision = None
    if entry:
        answers = marked(entry.item.live_output, entry.item.output)
        if entry.decision and entry.decision.is_by(visit.reviewer):
            own_decision = entry.decision
    paths = Paths(visit.pages.suite)
    if own_decision and not fault:
        form = _filled_in(own_decision, paths)
    else:
        form = {name: visit.field(name) for name in ("choice", *_TYPED)}
    doubt = ""
    if isinstance(fault, DoubtfulPath):  # its fix names a flag, for which the page has a box
        doubt = fault.cause
        fault = InputError(doubt)
    return _page(
        visit,
        "queue.html",
        fault,
        entry=entry,
        query=query,
        matching=len(waiting),
        answers=answers,
        at=at,
        done=done,
        replaced=replaced,
        paths=paths,
        own=own_decision,
        doubt=doubt,
        form=form,
    )


def _filled_in(decision: ReviewDecision, paths: Paths) -> dict[str, str]:
    """Returns the form as it gave this decision."""
    form = {name: getattr(decision, name) for name in _TYPED}
    if decision.agree:
        return form | {"choice": "agree", "right_path": ""}
    if not decision.right_path:
        return form | {"choice": "bad"}
    if paths.listed:
        return form | {"choice": f"path:{decision.right_path}"}
    return form | {"choice": "typed"}


@_form_of(queue)
def review(visit: Visit) -> Response:
    """Records a review.

    `choice` is agree, bad, typed or path:NAME. A program may send `agree` or `right_path`.
    """
    implied = "agree" if "agree" in visit.fields else "typed"
    choice, _, path = (visit.field("choice") or implied).partition(":")
    right = visit.field("right_path").strip() if choice == "typed" else path
    if choice not in ("agree", "bad") and not right:
        raise InputError("a disagreement needs the right path.", "Choose it, or type it.")
    held = [hold.name for hold in Ledger(visit.pages.store).active_holds]
    [decision] = record_review(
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
    return visit.redirect(
        "/review", at=visit.number("at"), done=decision.ref, **asdict(_filter(visit))
    )


def decided(visit: Visit) -> Response:
    start = visit.number("from")
    entries = listing.decided_entries(visit.pages.store, start, PAGE)
    return _page(visit, "decided.html", None, entries=entries, start=start, page=PAGE)


def holds_page(visit: Visit, fault: Fault = None) -> Response:
    return _page(visit, "holds.html", fault)


@_form_of(holds_page)
def release(visit: Visit) -> Response:
    store, week = visit.pages.store, visit.field("week")
    active = {hold.name for hold in Ledger(store).active_holds if hold.week == week}
    if not active or active != set(visit.fields.getlist("hold")):
        raise Refusal("the holds changed after this page was shown.", "Read it again.")
    if not visit.field("reason").strip():
        raise InputError("a release needs a reason.", "Say why production may go on.")
    holds.release(store, person(visit.field("by")), visit.field("reason"), week)
    post_ended_holds(visit.pages.suite, active)
    return visit.redirect("/review/holds", done=week)


def approvals_page(visit: Visit, fault: Fault = None) -> Response:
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


@_form_of(approvals_page)
def approve(visit: Visit) -> Response:
    suite, ids = visit.pages.suite, visit.fields.getlist("id")
    run = find_run(suite.store, visit.field("run"))
    require_can_ship(visit.pages, run)
    ledger = Ledger(suite.store)
    withdrawn = approvals.withdrawals(ledger, run.run_id)
    if "withdrawals" in visit.fields and visit.number("withdrawals") != withdrawn:
        cause = "an approval of this run was withdrawn after this page was shown."
        raise Refusal(cause, "The history says who did that, and why.")
    needs_sign_off = approvals.needs_sign_off(suite, ledger)
    only_signs = needs_sign_off and not approvals.awaiting_approval(ledger, run)
    if not (ids or only_signs):  # to `approve`, none means all
        raise InputError("no fixture is ticked.", "Tick those that you approve.")
    approval = approvals.approve(suite, run, visit.field("by"), visit.field("note"), ids)
    post_approval(suite, run, approval)
    signed = int(approval.signs_off)
    return visit.redirect("/review/approvals", done=len(approval.fixtures), signed=signed)


@_form_of(approvals_page)
def withdraw(visit: Visit) -> Response:
    suite, by, reason = visit.pages.suite, visit.field("by"), visit.field("note")
    run = find_run(suite.store, visit.field("run"))
    approvals.withdraw(suite, run.run_id, by, reason)
    post_withdrawal(suite, run, by, reason)
    return visit.redirect("/review/approvals", withdrawn=1)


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
    seals = visit.fields.getlist("draft")
    if not seals:
        raise InputError("no disagreement is ticked.", "Tick those that should become fixtures.")
    suite = load_suite(visit.pages.suite.path)
    refs = [seal.partition(" ")[0] for seal in seals]
    shown = promotion.preview(suite, refs)
    if set(map(_seal, shown.drafts)) != set(seals):
        raise Refusal("a review or the suite changed after this page was shown.", "Read it again.")
    edits = {draft.ref: _edits(visit, draft) for draft in shown.drafts}
    edited = promotion.preview(suite, refs, edits)
    if edited.skipped:
        ref, why = next(iter(edited.skipped.items()))
        raise InputError(f"{ref}: {why}")
    return visit.redirect("/review/promote", done=len(promotion.promote(suite, edited)))


@_form_of(drafts)
def dismiss(visit: Visit) -> Response:
    """Takes only what cannot be promoted off the list."""
    suite = load_suite(visit.pages.suite.path)
    skipped = promotion.preview(suite).skipped
    refs = [ref for ref in visit.fields.getlist("skipped") if ref in skipped]
    promotion.dismiss(suite.store, refs)
    return visit.redirect("/review/promote")


def _edits(visit: Visit, draft: FixtureDraft) -> dict[str, str]:
    """Returns the texts that came back changed. A browser sends every line end as CRLF."""
    edits, seal = {}, _seal(draft)
    for name, text in draft.free_text.items():
        typed = visit.fields.get(f"{seal} {name}", text).replace("\r\n", "\n")
        if typed not in (text.replace("\r\n", "\n"), as_shown(text)):
            edits[name] = typed
    return edits


def _seal(draft: FixtureDraft) -> str:
    """Returns a name for the draft that changes with its content."""
    return f"{draft.ref} {fingerprint(draft.fixture)}"


@value_class
class Awaiting:
    """A run that awaits a person's approval, or has one, and whether it could then ship."""

    run: Run
    fixtures: list[FixtureResult]
    blocked: bool = False
    """A block stands, so a deploy needs an override as well."""
    sample: Sequence[Case] = ()
    """Set if it needs a sign-off."""
    obstacle: str = ""
    """Why no deploy can rest on this run any more."""
    approvals: Sequence[Approval] = ()
    """Those that can still be withdrawn."""
    decisions: int = 0
    """How many approvals it was ever given."""
    withdrawals: int = 0

    @property
    def is_open(self) -> bool:
        return bool(self.fixtures or self.sample) and not self.obstacle


def require_can_ship(pages: Pages, run: Run) -> None:
    """Refuses, as `cleargate approve` does, a run on which no deploy would rest."""
    newest = require_run(load_candidate(pages.suite.path, run.prompt_version))
    if newest.run_id != run.run_id:
        cause = f"a deploy would use run {newest.run_id}, not {run.run_id}."
        raise Refusal(cause, "Look at that one.")


def awaiting(pages: Pages, faults: list[str]) -> list[Awaiting]:
    """Returns one run for each version that awaits an approval or has one, newest first."""
    state, since = _record_counts(pages), datetime.now(UTC) - timedelta(days=DAYS)
    versions: dict[str | None, list[Brief]] = {}
    for brief in pages.briefs.read().briefs:
        if brief.kind == "run" and brief.whole and brief.fresh and brief.started_at > since:
            versions.setdefault(brief.prompt_version, []).append(brief)
    runs = [run for briefs in versions.values() for run in _of_version(pages, briefs, faults)]
    runs = [run for run in runs if run.fixtures or run.sample or run.approvals]
    # A sign-off has no fixtures, and counts as one.
    pages.to_approve = {state: sum(len(run.fixtures) or 1 for run in runs if run.is_open)}
    return runs


def count_awaiting(pages: Pages) -> int:
    """Returns how many approvals are awaited, for a tab.

    Counting reads the suite and its runs, so it is done again only after a new run or approval.
    """
    if _record_counts(pages) not in pages.to_approve:
        awaiting(pages, [])
    return sum(pages.to_approve.values())


def _record_counts(pages: Pages) -> tuple[int, ...]:
    return tuple(len(pages.store.names(kind)) for kind in (RUNS, APPROVALS, WITHDRAWALS))


def _of_version(pages: Pages, briefs: Sequence[Brief], faults: list[str]) -> Iterator[Awaiting]:
    """Yields the run that a deploy would rest on; or else the newest, with why none can."""
    ledger = Ledger(pages.store)
    is_signing = approvals.needs_sign_off(pages.suite, ledger)
    if not (is_signing or any(brief.needs_approval for brief in briefs)):
        return
    try:
        candidate = load_candidate(pages.suite.path, briefs[0].prompt_version)
        run, obstacles = require_run(candidate), may_ship(candidate).obstacles
        is_blocked = any(obstacle.kind == "block" for obstacle in obstacles)
        needs_approval = any(obstacle.kind == "approval" for obstacle in obstacles)
        was_released = any(past.run_id == run.run_id for past in ledger.deployments)
        is_unsigned = is_signing and needs_approval and not was_released
        sample = approval_sample(pages.store, run) if is_unsigned else []
        yield replace(_with_approvals(ledger, run), blocked=is_blocked, sample=sample)
    except CleargateError as error:
        for _, run in readable(briefs[:1], pages.run, faults):
            yield replace(_with_approvals(ledger, run), obstacle=str(error))


def _with_approvals(ledger: Ledger, run: Run) -> Awaiting:
    """Returns the run with what people have decided on it so far."""
    return Awaiting(
        run,
        approvals.awaiting_approval(ledger, run),
        approvals=list(approvals.withdrawable(ledger, run.run_id).values()),
        decisions=len(ledger.named_approvals(run.run_id)),
        withdrawals=approvals.withdrawals(ledger, run.run_id),
    )
