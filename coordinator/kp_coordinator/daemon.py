"""The running coordinator: two ports and the background tasks, on one event loop."""

import asyncio
import logging
import signal
import sqlite3
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack

from cryptography.hazmat.primitives.serialization import Encoding

from kp_coordinator import cycle_queue, members, models
from kp_coordinator.authority import Authority
from kp_coordinator.flower.fleet import fleet_app
from kp_coordinator.flower.link import Link
from kp_coordinator.home import Home
from kp_coordinator.ports import fleet_port, rpc_port
from kp_coordinator.rpc.membership import Membership
from kp_coordinator.rpc.pool import Pool
from kp_coordinator.rpc.witness import witness_handler
from kp_coordinator.schema import revision
from kp_coordinator.trainer import Trainer
from kp_coordinator.witness import Witness

_TICK_SECONDS = 0.25  # commands are other processes, and reach the daemon only through the database
_RETRY_SECONDS = 1
_DELIVERY_SECONDS = 10

_log = logging.getLogger(__name__)


def serve(home: Home, *, until_idle: bool = False) -> None:
    """Serve until a signal comes or, if asked, until the queued cycles are run and their models handed out.

    The caller holds the home's daemon lock.
    """

    async def main() -> None:
        await _Daemon(home).serve(until_idle)

    asyncio.run(main())


class _Daemon:
    def __init__(self, home: Home) -> None:
        self._home, self._database = home, home.database
        self._authority = Authority(home.path)
        self._link = Link()
        self._witness = Witness(home.database, self._authority.witness_key)
        self._membership = Membership(home.database, self._authority, self._witness)
        self._trainer = Trainer(home, self._link)
        self._revision = 0
        self._online: list[str] | None = None

    async def serve(self, until_idle: bool) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stop)
        settings = self._home.settings
        address, pem = settings.listen_address, self._authority.certify_server(settings.host)
        authority = self._authority.certificate.public_bytes(Encoding.PEM)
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
            await stack.enter_async_context(rpc_port(address, settings.rpc_port, pem, authority, services))
            await stack.enter_async_context(fleet_port(address, settings.fleet_port, pem, app))
            stack.callback(self._home.record_online, None)
            _log.info("serving on %s, ports %d and %d", address, settings.rpc_port, settings.fleet_port)
            async with asyncio.TaskGroup() as tasks:
                for step in (self._notice_changes, self._track_presence, self._save_receipts, self._train):
                    tasks.create_task(self._repeat(step))
                if until_idle:
                    tasks.create_task(self._stop_when_idle())
        _log.info("stopped")

    def _stop(self) -> None:
        self._link.close()
        self._membership.close()

    async def _repeat(self, step: Callable[[], Awaitable[None]]) -> None:
        while not self._link.closed:
            try:
                await step()
            except (OSError, sqlite3.Error) as error:  # a full disk, say: the ports can still serve
                _log.error("%s: %s", self._home.path, error)
                await asyncio.sleep(_RETRY_SECONDS)
            await asyncio.sleep(_TICK_SECONDS)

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
