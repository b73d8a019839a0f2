"""What a server that turns a call away says about coming back."""

import json
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

_DAILY = ("PerDay", "Daily")  # in the names of Google's quotas


def named_wait(headers: Mapping[str, str], body: str) -> float | None:
    """In seconds, from a header or from the `RetryInfo` in which Gemini gives it."""
    waits = [
        _number(headers.get("retry-after-ms", "")) / 1000,
        _number(headers.get("retry-after", "")),
        _seconds_until(headers.get("retry-after", "")),
        *(_number(delay.removesuffix("s")) for delay in _texts(body, "retryDelay")),
    ]
    return next((wait for wait in waits if 0 <= wait < math.inf), None)


def spent_quota(body: str) -> str | None:
    """Names a quota that no wait within a run will restore. Gemini gives a `retryDelay` of seconds for those too."""
    for quota in _texts(body, "quotaId", "quota_limit"):
        if any(word in quota for word in _DAILY):
            return "the daily quota"
    return "the account's credit" if "insufficient_quota" in _texts(body, "code", "type") else None


def _texts(body: str, *keys: str) -> list[str]:
    """The text under those keys, at any depth: servers and their proxies wrap an error in different ways."""
    found: list[str] = []

    def collect(entries: dict[str, Any]) -> None:
        found.extend(entries[key] for key in keys if isinstance(entries.get(key), str))

    with suppress(ValueError, RecursionError):
        json.loads(body, object_hook=collect)
    return found


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _seconds_until(date: str) -> float:
    try:
        return parsedate_to_datetime(date).timestamp() - time.time()
    except (ValueError, OverflowError):
        return math.nan
