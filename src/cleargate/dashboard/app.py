"""The routes, behind the guard."""

from collections.abc import Callable, Sequence
from urllib.parse import quote, unquote

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Match, Route, request_response
from starlette.types import ASGIApp

from cleargate.dashboard import browsing, reviewing
from cleargate.dashboard.guard import Guard
from cleargate.dashboard.overview import overview
from cleargate.dashboard.pages import Pages, Visit, go
from cleargate.dashboard.suites import all_suites
from cleargate.errors import CleargateError
from cleargate.redaction import redact
from cleargate.suite.load import Suite

LARGEST_FORM = 4_000_000
ROUTES = [
    Route("/", overview),
    Route("/runs/{id}", browsing.one_run),
    Route("/runs/{id}/answers", browsing.answers),
    Route("/results/{id}", browsing.one_result),
    Route("/releases/{number}", browsing.one_release),
    Route("/history", browsing.whole_history),
    Route("/ping", browsing.ping),
    Route("/compare", browsing.two_runs),
    Route("/flaky", browsing.flakiest),
    Route("/drift", browsing.drift),
    Route("/status", browsing.status_json),
    Route("/review", reviewing.queue),
    Route("/review", reviewing.review, methods=["POST"]),
    Route("/review/decided", reviewing.decided),
    Route("/review/holds", reviewing.held),
    Route("/review/holds", reviewing.release, methods=["POST"]),
    Route("/review/approvals", reviewing.shifts),
    Route("/review/approvals", reviewing.approve, methods=["POST"]),
    Route("/review/approvals/withdraw", reviewing.withdraw, methods=["POST"]),
    Route("/review/promote/dismiss", reviewing.dismiss, methods=["POST"]),
    Route("/review/promote", reviewing.drafts),
    Route("/review/promote", reviewing.promote, methods=["POST"]),
]


def dashboard(suites: Sequence[Suite], guard: Guard) -> ASGIApp:
    """Every request passes one function, so no route can be left unguarded."""
    sites = [Pages(suite, _root(suite) if len(suites) > 1 else "") for suite in suites]
    headers = {
        "Content-Security-Policy": f"{sites[0].site.policy}; frame-ancestors 'none'",
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",  # under no-referrer, a form's Origin is "null"
        "Cross-Origin-Resource-Policy": "same-origin",
        "Cache-Control": "no-store",
    }

    async def respond(request: Request) -> Response:
        if objection := guard.objection(request):
            return PlainTextResponse(objection, 403)
        if (fields := await _fields(request)) is None:
            return PlainTextResponse("The form is too large.", 413)
        path = f"{request.scope['path']}/"
        own = [pages for pages in sites if path.startswith(f"{unquote(pages.root)}/")]
        visit = Visit(own[0] if own else sites[0], request, fields)
        if not guard.admits(request):
            return _sign_in(visit, guard)
        if not own:
            return await run_in_threadpool(all_suites, visit, sites)
        return await run_in_threadpool(_answer, visit)

    async def endpoint(request: Request) -> Response:
        response = await respond(request)
        response.headers.update(headers)
        return response

    return request_response(endpoint)


def _root(suite: Suite) -> str:
    return f"/suites/{quote(suite.name, safe='')}"


async def _fields(request: Request) -> QueryParams | None:
    if request.method != "POST":
        return request.query_params
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > LARGEST_FORM:
            return None
    return QueryParams(bytes(body))


def _sign_in(visit: Visit, guard: Guard) -> Response:
    request = visit.request
    tried = request.method == "POST" and "token" in visit.fields
    if tried and guard.is_token(visit.field("token")):
        response = go("/" + request.url.path.lstrip("/\\"), **request.query_params)
        secure = request.headers["origin"].startswith("https:")
        response.set_cookie(*guard.cookie, httponly=True, secure=secure)
    elif visit.path == "/status":
        response = JSONResponse({"error": "Send the header Authorization: Bearer TOKEN."}, 401)
    else:
        response = visit.page("token.html", 401, wrong=tried)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _answer(visit: Visit) -> Response:
    try:
        return _route(visit)(visit)
    except HTTPException as error:
        status, message = error.status_code, error.detail
    except CleargateError as error:
        status, message = 400, str(error)
    except Exception as error:
        status, message = 500, f"A fault in cleargate: {error!r}. Please report it."
    if visit.path == "/status":  # a program must never take this for "no hold"
        return JSONResponse({"error": redact(message)}, 503)
    return visit.page("message.html", status, heading="This cannot be shown", message=message)


def _route(visit: Visit) -> Callable[[Visit], Response]:
    request = visit.request
    for route in ROUTES:
        match, scope = route.matches({**request.scope, "path": visit.path})
        if match is Match.FULL:
            request.scope.update(scope)
            return route.endpoint
    raise HTTPException(404, "There is no such page.")
