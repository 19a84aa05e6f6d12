"""What left: the list, one entry, and whether the record can be relied on."""

import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from starlette.responses import Response, StreamingResponse

from kp_node.audit import decoding, entries, lines
from kp_node.audit.periods import period_of
from kp_node.audit.selection import Filter
from kp_node.audit.unit_history import history_of
from kp_node.audit.verdicts import present_verdict
from kp_node.console import long_jobs
from kp_node.console.rendering import attachment
from kp_node.console.visit import Routes, Visit
from kp_node.store import facts
from kp_proto.errors import RateLimitError, ValidationError
from kp_proto.limits import MIB

_FILTERS = ("since", "until", "skill", "kind", "destination", "cycle")
_QUICK_SECONDS, _REFRESH_SECONDS = 3, 3
_LINES_A_PAGE = 25

_downloads = threading.Semaphore(2)


def filter_of(visit: Visit) -> Filter:
    given = {name: visit.text(name) or None for name in _FILTERS}
    given["since"], given["until"] = period_of(given["since"], given["until"])
    return Filter(**given)


def verdict_of(visit: Visit, shown: Iterable[lines.Line] = ()) -> dict[str, Any]:
    return {
        "verdict": present_verdict(visit.home, shown),
        "verification": facts.read(visit.home.db, "verification"),
    }


def list_(visit: Visit) -> Response:
    db, found, problem = visit.home.db, lines.LedgerPage([], None), None
    try:
        wanted = filter_of(visit)
        found = lines.page(
            db, wanted, before=visit.number("before"), limit=_LINES_A_PAGE, fold=not wanted.cycle
        )
    except ValidationError as error:
        problem = error
    return visit.page(
        "ledger",
        problem=problem,
        found=found,
        filters={name: visit.text(name) for name in _FILTERS},
        skills=sorted({total.skill for total in entries.totals(db) if total.skill}),
        **verdict_of(visit, found.lines),
    )


def show(visit: Visit) -> Response:
    db, number = visit.home.db, visit.number("number") or 0
    detail = decoding.detail(db, number)
    return visit.page("entry", number=number, detail=detail, **verdict_of(visit, [detail.line]))


def download_bytes(visit: Visit) -> Response:
    number = visit.number("number") or 0
    body = decoding.exact_bytes(visit.home.db, number)
    return Response(body, headers=attachment(f"entry-{number}.bin"), media_type="application/octet-stream")


def look_up(visit: Visit) -> Response:
    try:
        return visit.page("conversation", history=history_of(visit.home, visit.fields.get("id", "")))
    except ValidationError as error:
        return visit.page("conversation", problem=error, history=None)


def download_csv(visit: Visit) -> Response:
    return _download(visit, "csv", "ledger.csv", "text/csv")


def download_report(visit: Visit) -> Response:
    return _download(visit, "report", "audit-report.html", "text/html")


def show_verification(visit: Visit) -> Response:
    running_since = visit.verifier.running_since  # read first, so that a result is never older than this says
    response = visit.page(
        "verification",
        running_since=running_since,
        failure=visit.verifier.failure,
        **verdict_of(visit),
    )
    if running_since:
        response.headers["Refresh"] = str(_REFRESH_SECONDS)
    return response


def verify(visit: Visit) -> Response:
    visit.verifier.start(online=bool(visit.text("online")))
    visit.verifier.wait(_QUICK_SECONDS)
    return visit.done(None, "/ledger/verification")


def _download(visit: Visit, job: long_jobs.Job, name: str, media_type: str) -> Response:
    """The file is made whole first, so that a failure is an error and never a file cut short."""
    wanted = filter_of(visit)
    if not _downloads.acquire(blocking=False):
        raise RateLimitError("other downloads are being prepared: try again when they have finished")
    try:
        with TemporaryDirectory(prefix=".download-", dir=visit.home.path) as folder:
            path = Path(folder, name)
            long_jobs.run(visit.home, job, wanted, path)
            headers = attachment(name) | {"Content-Length": str(path.stat().st_size)}
            return StreamingResponse(_chunks(path.open("rb")), headers=headers, media_type=media_type)
    finally:
        _downloads.release()


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk := file.read(MIB):
            yield chunk


ROUTES: Routes = [
    ("GET", "/ledger", list_),
    ("GET", "/ledger/entry", show),
    ("GET", "/ledger/bytes", download_bytes),
    ("GET", "/ledger/conversation", look_up),
    ("GET", "/ledger/csv", download_csv),
    ("GET", "/ledger/report", download_report),
    ("GET", "/ledger/verification", show_verification),
    ("POST", "/ledger/verify", verify),
]
