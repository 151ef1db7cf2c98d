"""What a provider's error means: try again, give up on this draw, or stop the run."""

import re
from typing import Any

from cleargate.errors import Outage
from cleargate.model.trace import Tokens
from cleargate.targets.http.response import NoAnswer, Response, Retry, excerpt
from cleargate.targets.models.dialect import BAD_OUTPUT, CUT_OFF, FILTERED, Completion, Dialect
from cleargate.traces.values import mapping, objects, text_or_none

_QUOTA = re.compile(
    r"insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_(exceeded|reached)"
    r"|billing_(error|required|unavailable)|credit balance is too low"
    r"|reached your specified (\w+ )?API usage limits|\bbudget_exceeded"
)
_BAD_OUTPUT = re.compile(
    r"json_validate_failed|tool_use_failed|output_parse_failed|not in request\.tools"
)
_KEY = re.compile(r"invalid_api_key|authentication_error|api.key (is )?(not valid|expired)", re.I)
_FILTER = re.compile(
    r"content_filter|content_policy_violation|content filtering policy|input was flagged"
    r"|prompt was flagged"
)
_POLICY = re.compile(r"invalid_prompt|\w+_policy(_violation)?")
_OUTPUT_LIMIT = re.compile(r"(max_tokens|output limit) was reached", re.I)
_PREFILL = re.compile(r"prefill|final assistant (content|message)", re.I)
_DELAY = re.compile(r"(\d{1,9}(?:\.\d+)?)s")
_TOO_LONG = re.compile(
    r"context[ _](length|size|window|limit)|(prompt|input|string|request) (is )?too (long|large)"
    r"|string_above_max_length|maximum number of tokens|maximum model length",
    re.I,
)
_NO_MODEL = re.compile(
    r"model_not_found|model_decommissioned|(unknown|invalid|not a valid|no such) model"
    r"|model\b.{0,120}(not found|not exist)"
    r"|model identifier is invalid|on-demand throughput|not servable in region",
    re.I,
)
_PARAMETER = re.compile(r"(unsupported|unknown|unrecognized)[ _](parameter|value|request)", re.I)
_ADDED_PARAMETERS = ("response_format", "output_config", "text.format", "tools")
_UNBILLED = Tokens(0, 0)


def explain(response: Response, data: Any, dialect: Dialect, server: str) -> Completion:
    """Returns an answer with a flaw, if the model is at fault. Raises Retry, NoAnswer or Outage."""
    error = _error(data)
    message = text_or_none(error.get("message"))
    detail = excerpt(message) if message else response.excerpt()
    code = mapping(error.get("details")).get("error_code") or error.get("code")
    clues = f"{error.get('type')} {code} {detail}"
    status: Any = response.status
    reason = f"HTTP {response.status}"
    if response.is_success:
        status = error.get("code")
        reason = f"an error inside {reason}"
    if detail:
        reason += f": {detail}"

    def outage(cause: str, fix: str) -> Outage:
        return Outage(f"{server} {cause} ({reason}).", fix)

    if status == 400 and _BAD_OUTPUT.search(clues):  # Groq
        written = text_or_none(error.get("failed_generation"))
        return Completion(written, f"{BAD_OUTPUT}: {detail}", tokens=_UNBILLED)
    # OpenRouter holds credit back for the requests in flight, and frees it as they end.
    if mapping(error.get("metadata")).get("reason") == "in_flight_budget_exhausted":
        raise Retry(reason, throttled=True, wait=response.asked_wait())
    if status == 402 or _QUOTA.search(clues):
        raise outage("says that the quota is used up", "Add credit or raise the spending limit.")
    # A failed response of the Responses API.
    if response.is_success and _POLICY.fullmatch(str(code)):
        return Completion(None, f"{FILTERED}: {detail}", tokens=_UNBILLED)
    if response.is_success and status != 401:
        throttled = status in (429, "rate_limit_exceeded")
        raise Retry(reason, throttled=throttled, wait=response.asked_wait() or _delay(error))
    if retry := response.retry(reason):
        retry.wait = retry.wait or _delay(error)
        raise retry
    if status in (400, 403) and _FILTER.search(clues):
        return Completion(None, f"{FILTERED}: {detail}", tokens=_UNBILLED)
    if status == 400 and _OUTPUT_LIMIT.search(clues):
        return Completion(None, CUT_OFF, tokens=_UNBILLED)
    if status == 400 and _PREFILL.search(clues):
        fix = "End the prompt with the user's message, or remove the white space at its end."
        raise outage("refused the prompt's last message, which is the assistant's", fix)
    if status in (401, 403) or _KEY.search(clues):
        fix = f"Set {dialect.key_name} to a key that may use {dialect.name} on this server"
        fix += f", or check {dialect.other_credentials or 'what `auth` sends'}."
        raise outage("refused the key", fix)
    if status == 413 or _TOO_LONG.search(clues):
        raise NoAnswer(reason)
    if status in (404, 405, 410) or _NO_MODEL.search(clues):
        fix = "Check the name in `model`, and `base_url`, which often ends in /v1."
        raise outage(f"does not know the model {dialect.name!r}, or this route", fix)
    if response.status < 400:
        target = excerpt(response.headers.get("location", "").partition("?")[0])
        raise outage(f"redirects to {target or 'another address'}", "Correct `base_url`.")
    if status == 407:
        raise outage("is behind a proxy that wants a login", "Put it in the proxy's address.")
    if status in (400, 422) and (name := _refused_parameter(error, clues, dialect)):
        fix = "Change `params` or the model, so that the suite asks as production does."
        raise outage(f"refused {name}", fix)
    raise NoAnswer(reason)


def holds_error(data: Any) -> bool:
    return bool(_error(data))


def _error(data: Any) -> dict[str, Any]:
    """Returns the error object, wherever this server puts it."""
    body = _first_object(data) if isinstance(data, list) else mapping(data)
    error = body.get("error") or _first_object(body.get("choices")).get("error")
    if isinstance(error, str):
        return {"message": error}
    if isinstance(error, dict) and error:
        return error
    if text_or_none(body.get("message")):
        return body
    return {}


def _first_object(value: Any) -> dict[str, Any]:
    return mapping(value[0]) if isinstance(value, list) and value else {}


def _delay(error: dict[str, Any]) -> float:
    """Returns the seconds to wait, which Gemini puts in the body and not in a header."""
    for detail in objects(error.get("details")):
        if match := _DELAY.fullmatch(str(detail.get("retryDelay"))):
            return float(match[1])
    return 0


def _refused_parameter(error: dict[str, Any], clues: str, dialect: Dialect) -> str | None:
    """Returns the setting that the error blames, if it is one that every request shares."""
    blamed = text_or_none(error.get("param")) or ""
    # Anthropic has no such field, and starts its message with the place.
    place = blamed or str(error.get("message"))
    if place.startswith("messages") or blamed.startswith("input"):
        return "a parameter" if _PARAMETER.search(clues) else None
    for name in (*dialect.params, *_ADDED_PARAMETERS):
        if re.search(rf"\b{re.escape(name)}\b", f"{blamed} {clues}"):
            return f"the parameter `{name}`"
    return "a parameter" if blamed or _PARAMETER.search(clues) else None
