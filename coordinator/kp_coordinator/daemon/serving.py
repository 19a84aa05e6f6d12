"""The running coordinator: its ports and the background tasks, on one event loop."""

import asyncio
import logging
import signal
import time
import traceback
from contextlib import AsyncExitStack
from functools import partial

from kp_coordinator.base.authority import Authority
from kp_coordinator.base.home import Home
from kp_coordinator.base.listening import endpoint
from kp_coordinator.base.schema import revision
from kp_coordinator.daemon.alarm import Alarm
from kp_coordinator.daemon.metrics import Metrics
from kp_coordinator.daemon.operations import operations_port
from kp_coordinator.daemon.trainer import Trainer
from kp_coordinator.membership import members
from kp_coordinator.membership.witness import Witness
from kp_coordinator.training import cycle_queue, models
from kp_coordinator.transport.flower.fleet import fleet_app
from kp_coordinator.transport.flower.link import Link
from kp_coordinator.transport.ports import ServerCertificate, fleet_port, rpc_port
from kp_coordinator.transport.rpc.membership import Membership
from kp_coordinator.transport.rpc.pool import Pool
from kp_coordinator.transport.rpc.witness import witness_handler
from kp_proto.errors import KPError
from kp_runtime.connections import raise_open_file_limit
from kp_runtime.sqlite import sqlite3
from kp_runtime.supervisor import Supervisor

_TICK_SECONDS = 0.25  # commands are other processes, and reach the daemon only through the database
_SLOW_TICK_SECONDS = 1
_RENEWAL_SECONDS = 3600
_DELIVERY_SECONDS = 10
_LONGEST_RETRY_SECONDS = 30

_log = logging.getLogger(__name__)


def serve(home: Home, *, until_idle: bool = False) -> None:
    """Serve until a signal comes or, if asked, until the queued cycles are run and their models handed out.

    The caller holds the home's daemon lock.
    """

    async def main() -> None:
        await _Daemon(home).serve(until_idle)

    raise_open_file_limit()
    asyncio.run(main())


def _describe(error: Exception) -> str:
    foreseen = isinstance(error, KPError | OSError | sqlite3.OperationalError)
    return str(error) if foreseen else "".join(traceback.format_exception(error))


class _Daemon:
    def __init__(self, home: Home) -> None:
        self._home, self._database = home, home.database
        self._authority = Authority(home.path)
        self._link = Link()
        self._witness = Witness(home.database, self._authority.witness_key)
        self._membership = Membership(home.database, self._authority, self._witness, home.settings)
        self._certificate = ServerCertificate(self._authority, home.settings.host)
        self._supervisor, self._stopping = Supervisor(_describe, _LONGEST_RETRY_SECONDS), asyncio.Event()
        self._metrics = Metrics(self._supervisor)
        self._metrics.online.set_function(lambda: len(self._link.online()))
        self._metrics.expiry.set_function(lambda: self._certificate.expires.timestamp())
        self._trainer = Trainer(home, self._link, self._metrics)
        self._alarm = Alarm(home.database, lambda: self._link.has(members.active(home.database)))
        self._revision = 0
        self._online: list[str] | None = None

    async def serve(self, until_idle: bool) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stop)
        settings = self._home.settings
        pool = Pool(self._database, settings, self._witness)
        services = [
            self._membership.handler(),
            pool.handler(),
            witness_handler(self._database, self._witness),
        ]
        app = fleet_app(self._link, self._database, self._witness)
        async with AsyncExitStack() as stack:
            stack.callback(self._witness.save)
            stack.callback(pool.close)
            stack.callback(self._alarm.close)
            await stack.enter_async_context(rpc_port(settings, self._certificate, services))
            await stack.enter_async_context(fleet_port(settings, self._certificate, app))
            if settings.operations_port:
                stack.enter_context(operations_port(self._home, self._metrics, self._problems))
            stack.callback(self._home.record_online, None)
            ports = ", ".join(f"{key} {endpoint(*place)}" for key, place in settings.ports.items())
            _log.info("serving on %s", ports)
            await self._work(until_idle)
        _log.info("stopped")

    async def _work(self, until_idle: bool) -> None:
        repeat = partial(self._supervisor.repeat, stop=self._stopping)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(repeat("changes", self._notice_changes, _TICK_SECONDS))
            tasks.create_task(repeat("presence", self._track_presence, _TICK_SECONDS))
            tasks.create_task(repeat("receipts", self._save_receipts, _TICK_SECONDS))
            tasks.create_task(repeat("training", self._train, _TICK_SECONDS))
            tasks.create_task(repeat("certificate", self._renew_certificate, _RENEWAL_SECONDS))
            if until_idle:
                tasks.create_task(self._stop_when_idle())
            else:
                tasks.create_task(repeat("schedule", self._alarm.attend, _SLOW_TICK_SECONDS))

    def _stop(self) -> None:
        self._stopping.set()
        self._link.close()
        self._membership.close()

    def _problems(self) -> list[str]:
        failing = [f"the task {name} is failing" for name in sorted(self._supervisor.failing)]
        return ["stopping"] if self._link.closed else failing

    async def _renew_certificate(self) -> None:
        self._certificate.renew()  # on the loop, which alone may touch the TLS context

    async def _notice_changes(self) -> None:
        if (current := revision(self._database)) != self._revision:
            self._link.end_revoked(set(members.active(self._database)))
            self._membership.wake()
            self._revision = current

    async def _track_presence(self) -> None:
        self._link.end_silent()
        online = sorted(member.name for member in self._link.online().values())
        if online != self._online:
            await asyncio.to_thread(self._home.record_online, online)
            self._online = online

    async def _save_receipts(self) -> None:
        if self._witness.unsaved:
            await asyncio.to_thread(self._witness.save)

    async def _train(self) -> None:
        if cycle_queue.is_busy(self._database):
            await asyncio.to_thread(self._trainer.run_next)

    async def _stop_when_idle(self) -> None:
        """Nodes fetch a model only after its cycle, so stay a little for those that are connected."""
        before = {model.name: model.version for model in models.listings(self._database)}
        busy_at = time.monotonic()
        while not self._link.closed:
            if cycle_queue.is_busy(self._database):
                busy_at = time.monotonic()
            elif time.monotonic() - busy_at > _DELIVERY_SECONDS or self._delivered(before):
                self._stop()
            await asyncio.sleep(_TICK_SECONDS)

    def _delivered(self, before: dict[str, int | None]) -> bool:
        return all(
            self._membership.fetched.get((member.name, model.name)) == model.version
            for model in models.listings(self._database)
            if model.version != before.get(model.name)
            for member in self._link.online().values()
        )
