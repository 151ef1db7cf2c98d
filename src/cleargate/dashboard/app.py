"""Serves the dashboard's routes on a socket, behind the guard."""

import errno
import socket
from collections.abc import Callable, Sequence
from urllib.parse import quote, unquote

import uvicorn
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Match, Route, request_response
from starlette.types import ASGIApp

from cleargate.dashboard import browsing, reviewing
from cleargate.dashboard.guard import Guard
from cleargate.dashboard.overview import all_suites, overview
from cleargate.dashboard.pages import Pages, Visit, redirect
from cleargate.errors import CleargateError, InputError
from cleargate.redaction import redact
from cleargate.suite.load import Suite

LARGEST_FORM = 4_000_000
ROUTES = [
    Route("/", overview),
    Route("/runs/{id}", browsing.run_page),
    Route("/runs/{id}/answers", browsing.answers_page),
    Route("/results/{id}", browsing.result_page),
    Route("/releases/{number}", browsing.release_page),
    Route("/history", browsing.whole_history),
    Route("/ping", browsing.ping),
    Route("/compare", browsing.two_runs),
    Route("/flaky", browsing.flakiest),
    Route("/drift", browsing.drift),
    Route("/status", browsing.status_json),
    Route("/review", reviewing.queue),
    Route("/review", reviewing.review, methods=["POST"]),
    Route("/review/decided", reviewing.decided),
    Route("/review/holds", reviewing.holds_page),
    Route("/review/holds", reviewing.release, methods=["POST"]),
    Route("/review/approvals", reviewing.approvals_page),
    Route("/review/approvals", reviewing.approve, methods=["POST"]),
    Route("/review/approvals/withdraw", reviewing.withdraw, methods=["POST"]),
    Route("/review/promote/dismiss", reviewing.dismiss, methods=["POST"]),
    Route("/review/promote", reviewing.drafts),
    Route("/review/promote", reviewing.promote, methods=["POST"]),
]


def dashboard(suites: Sequence[Suite], guard: Guard) -> ASGIApp:
    """Returns the application. Every request passes one function, so no route is unguarded."""
    if len(suites) > 1:
        sites = [Pages(suite, _root(suite)) for suite in suites]
    else:
        sites = [Pages(suite) for suite in suites]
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
        fields = await _fields(request)
        if fields is None:
            return PlainTextResponse("The form is too large.", 413)
        path = f"{request.scope['path']}/"
        matching = (pages for pages in sites if path.startswith(f"{unquote(pages.root)}/"))
        addressed = next(matching, None)
        visit = Visit(addressed or sites[0], request, fields)
        if not guard.admits(request):
            return _sign_in(visit, guard)
        if addressed is None:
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
    """Returns the fields of the query or the form, or None if the form is too large."""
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
        response = redirect("/" + request.url.path.lstrip("/\\"), **request.query_params)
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


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            fix = "Name another with --port; 0 takes any free one."
            raise InputError(f"port {port} is in use.", fix) from None
        fix = "Give --host an address of this machine, and --port one that you may use."
        raise InputError(f"nothing can listen on {host}, port {port}: {error}.", fix) from None


def address(listener: socket.socket) -> str:
    """Returns the address at which a browser on this machine finds the dashboard."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def server(suites: Sequence[Suite], guard: Guard) -> uvicorn.Server:
    config = uvicorn.Config(
        dashboard(suites, guard),
        interface="asgi3",
        loop="asyncio",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=5,
    )
    return uvicorn.Server(config)
