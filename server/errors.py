"""Whose fault an error is, and what the client is told of it."""

import logging
from typing import Literal, NamedTuple

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from firstpose.errors import InputError
from firstpose.media.reading.decoding import TooLargeError

_log = logging.getLogger("firstpose")
_MOST_PROBLEMS = 5


class BusyError(Exception):
    """A limit on the server's whole load is reached, so the same request may succeed later."""

    def __init__(self, detail: str, code: Literal["busy", "full", "name_taken"] = "busy") -> None:
        super().__init__(detail)
        self.code = code


EXPECTED_ERRORS = (BusyError, InputError, ValidationError, RequestValidationError)


class Refusal(NamedTuple):
    status: int
    detail: str


INTERNAL_ERROR = Refusal(500, "an internal error; the server's log has the cause")


def refusal_for(error: Exception) -> Refusal:
    """The answer to an error. One that is not the client's doing is logged, and its text stays on the server."""
    if isinstance(error, BusyError):
        return Refusal(503, str(error))
    if isinstance(error, TooLargeError):
        return Refusal(413, str(error))
    if isinstance(error, InputError):
        return Refusal(400, str(error))
    if isinstance(error, ValidationError | RequestValidationError):
        return Refusal(400, _problems_of(error))
    _log.error("firstpose: an internal error", exc_info=error)
    return INTERNAL_ERROR


def _problems_of(error: ValidationError | RequestValidationError) -> str:
    """One short line, without the client's input."""
    lines = []
    for problem in error.errors()[:_MOST_PROBLEMS]:
        place = ".".join(map(str, problem["loc"]))[:80]
        text = problem["msg"].removeprefix("Value error, ")[:200]
        lines.append(f"{place}: {text}" if place else text)
    return "; ".join(lines)
