"""The long-running node: its ports, and the tasks that run beside them."""

import logging
import signal
import sys
import threading
from contextlib import ExitStack

import uvloop
from threadpoolctl import threadpool_limits

from kp_node.base import actors, ports
from kp_node.base.config import ApiSettings
from kp_node.base.failures import describe_failure
from kp_node.daemon import server
from kp_node.daemon.federating import Federating
from kp_node.daemon.upkeep import Upkeep
from kp_node.home import Home
from kp_runtime.files import daemon_lock
from kp_runtime.supervisor import Supervisor

log = logging.getLogger(__name__)

_LONGEST_RETRY_SECONDS = 5
_SWITCH_SECONDS = 0.0002  # at the default 5 ms, a busy thread would add that much to each step of a request


def run(home: Home, settings: ApiSettings) -> None:
    """Run until SIGTERM or SIGINT."""
    actors.become_daemon()
    supervisor, stop = Supervisor(describe_failure, _LONGEST_RETRY_SECONDS), threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    with daemon_lock(home.path), ExitStack() as stack:
        ports.withdraw(home.path)
        home.apply_policy()  # a broken node.toml stops the start
        threadpool_limits(home.config.federation.cpu_threads)
        sys.setswitchinterval(_SWITCH_SECONDS)
        log.info("started with fingerprint %s and the encoder %s", home.keys.fingerprint, home.encoder.id)
        if home.config.operations.port is not None:
            from kp_node.daemon.metrics import serving

            log.info("serving metrics on port %d", stack.enter_context(serving(home, supervisor)))
        federating, upkeep = Federating(home, stop), Upkeep(home, stop)
        tasks = {
            "rounds": federating.answer_rounds,
            "preparing": federating.prepare_features,
            "sync": federating.stay_in_step,
            "releases": federating.release_on_schedule,
            "assembling": upkeep.assemble,
            "retention": upkeep.apply_retention,
            "journal": upkeep.log_journal,
            "housekeeping": upkeep.drop_old_bytes,
        }
        uvloop.run(server.serve(home, settings, stop, lambda: supervisor.start(tasks, stop)))
        stop.set()
        federating.leave()
        log.info("stopped")
