import asyncio
import threading

import pytest

from kp_runtime import supervisor as supervising


@pytest.mark.parametrize("on_a_thread", [True, False])
def test_a_failing_task_backs_off_is_logged_once_and_recovers(monkeypatch, caplog, on_a_thread):
    pauses, seen = [], []
    monkeypatch.setattr(supervising.random, "uniform", lambda _, longest: pauses.append(longest) or 0)
    supervisor = supervising.Supervisor(repr, longest_retry_seconds=1)
    stop = threading.Event() if on_a_thread else asyncio.Event()

    def task(made_progress):
        seen.append(set(supervisor.failing))
        if len(seen) < 5:
            raise KeyError("fault")
        made_progress()
        stop.set()

    async def step():
        task(lambda: None)

    if on_a_thread:
        supervisor.start({"task": task}, stop)
        assert stop.wait(30)
    else:
        asyncio.run(supervisor.repeat("task", step, 3600, stop))

    assert seen == [set()] + [{"task"}] * 4 and not supervisor.failing
    assert pauses == [0.25, 0.5, 1, 1]
    assert caplog.text.count("KeyError('fault')") == 1
    assert [metric.samples[0].value for metric in supervisor.metrics("kp")] == [0, 4]
