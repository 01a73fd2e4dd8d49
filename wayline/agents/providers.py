"""Sorts the errors of model libraries. They are known by the names of their classes, so none is imported."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal, NamedTuple

_LIBRARIES = {"anthropic", "openai", "pydantic_ai"}
_NO_CREDIT = ("insufficient_quota", "billing_error")
_LONGEST_WAIT = 86_400.0

Kind = Literal["transient", "business", "critical", "throttled"]

_BY_CLASS: dict[str, Kind] = {
    "ModelQuotaExceededError": "critical",
    "ModelAuthenticationError": "critical",
    "ModelRateLimitError": "throttled",
    "ModelRequestRejectedError": "business",
    "CredentialsError": "critical",
    "UserError": "critical",
    # Another attempt would be given the same recorded replies, and end the same way.
    "UsageLimitExceeded": "business",
    "ToolRetriesExceeded": "business",
    "OutputRetriesExceeded": "business",
    "ContentFilterError": "business",
    "ContentFilterFinishReasonError": "business",
    "LengthFinishReasonError": "business",
}
# An error inside a stream comes after the status 200, so only its type says what it is.
_STATUS_BY_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "rate_limit_error": 429,
}


class Verdict(NamedTuple):
    kind: Kind
    wait: float = 0.0
    """The seconds that the provider asked for."""


def verdict_on(error: BaseException | None) -> Verdict | None:
    """Frameworks raise their own errors from the SDKs', so the causes are looked at too."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        names = [base.__name__ for base in type(error).__mro__ if base.__module__.partition(".")[0] in _LIBRARIES]
        if names and (kind := _kind(error, names)):
            return Verdict(kind, min(max(0.0, _wait(error)), _LONGEST_WAIT))
        error = error.__cause__
    return None


def _kind(error: BaseException, names: list[str]) -> Kind | None:
    for name, kind in _BY_CLASS.items():
        if name in names:
            return kind
    type_, status = str(getattr(error, "type", "")), getattr(error, "status_code", None) or 200
    if type_ in _NO_CREDIT or getattr(error, "code", None) in _NO_CREDIT:
        return "critical"
    if status < 400:
        status = _STATUS_BY_TYPE.get(type_, status)
    if status == 429:
        return "throttled"
    if status in (401, 402, 403):
        return "critical"
    if status in (408, 409) or status >= 500:
        return "transient"
    return "business" if status >= 400 else None


def _wait(error: Any) -> float:
    if seconds := getattr(error, "retry_after", None):
        return float(seconds)
    headers = getattr(getattr(error, "response", None), "headers", None) or {}
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError, OverflowError):
        return float(parsedate_to_datetime(headers["retry-after"]).timestamp()) - time.time()
    return 0.0
