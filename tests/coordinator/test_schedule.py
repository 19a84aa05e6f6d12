import json
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest

from kp_coordinator.training import cycle_queue, drafts, models, timetable
from kp_proto.advisor import DEFAULT_ENCODER, Shape
from kp_proto.wire.cycle_pb2 import REFUSAL_HOURS, Reply
from kp_runtime.schedule import Schedule
from tests.coordinator.deployment import TOOLS
from tests.programs import wait_until

pytestmark = pytest.mark.slow

NIGHTLY = Schedule(schedule="0 2 * * *")
NIGHTS = dict(enumerate(islice(NIGHTLY.slots_after(datetime(2020, 1, 1, tzinfo=UTC)), 90), 1))
SHAPE = Shape(TOOLS, DEFAULT_ENCODER)


@pytest.fixture
def database(deployment):
    deployment.init().add_model("a")
    timetable.change(deployment.home.database, NIGHTLY)
    return deployment.home.database


def complete(database, cycle, days_of_traces, rounds=40):
    draft = drafts.Draft(SHAPE, SHAPE.encode(SHAPE.initial()), rounds, 40, 100 * days_of_traces)
    drafts.publish(database, cycle, draft)
    cycle_queue.finish(database, cycle, None, None)


def trained_nights(database, nights, schedule=NIGHTLY):
    trained = [0]
    for night in nights:
        for cycle in timetable.take_slot(database, schedule, NIGHTS[night]):
            complete(database, cycle, night - trained[-1])
            trained.append(night)
    return trained[1:]


def preview(deployment, cron, after, count=3, zone="Europe/Berlin"):
    return deployment.json("schedule", cron, "--timezone", zone, "--preview", count, "--after", after)


@pytest.mark.parametrize("sunday", ["0", "7", "sun"])
def test_sunday_is_sunday(deployment, sunday):
    times = preview(deployment, f"0 2 * * {sunday}", "2027-01-04T00:00:00Z", 2, "UTC")

    assert times == ["2027-01-10T02:00:00+00:00", "2027-01-17T02:00:00+00:00"]
    assert not deployment.path.exists()


def test_a_daily_job_fires_once_on_each_day_that_the_clocks_change(deployment):
    assert preview(deployment, "30 2 * * *", "2027-03-27") == [
        "2027-03-27T02:30:00+01:00",
        "2027-03-28T03:00:00+02:00",
        "2027-03-29T02:30:00+02:00",
    ]
    assert preview(deployment, "30 2 * * *", "2027-10-30") == [
        "2027-10-30T02:30:00+02:00",
        "2027-10-31T02:30:00+02:00",
        "2027-11-01T02:30:00+01:00",
    ]


def test_the_command_sets_shows_and_stops_the_schedule_and_mistakes_change_nothing(deployment):
    deployment.init().add_model("a")
    deployment.json("schedule", "0 2 * * *", "--timezone", "Asia/Tokyo")
    deployment.json("schedule", "--longest-wait", 7)
    for arguments, cause in [
        (["0 2 * *"], "five fields"),
        (["0 2 31 2 *"], "cron line"),
        (["0 3 * * *", "--timezone", "Tokyo"], "not a time zone"),
        (["0 3 * * *", "--after", "2030-01-01"], "--preview"),
        (["0 3 * * *", "--preview", 1, "--after", "soon"], "--after"),
        (["0 3 * * *", "--off"], "--off"),
    ]:
        result = deployment.run("schedule", *arguments)
        assert result.returncode == 1 and cause in result.stderr and "Traceback" not in result.stderr
    assert deployment.json("schedule", "0 4 * * *", "--preview", 1)[0].endswith("T04:00:00+09:00")

    status = deployment.json("status")

    assert (status["schedule"], status["longest_wait_days"]) == ("0 2 * * *", 7)
    assert status["next_slot"] == status["next_cycle"] and status["next_slot"].endswith("T02:00:00+09:00")
    assert deployment.json("schedule", "--off")["next_slot"] is None
    assert timetable.outlook(deployment.home.database) == ("", "")


def test_the_wait_grows_up_to_the_longest_and_a_skipped_slot_says_why(database):
    assert trained_nights(database, range(1, 62)) == [1, 3, 7, 15, 30, 45, 60]

    overview = timetable.overview(database, NIGHTS[61])
    assert (overview.next_slot, overview.next_cycle) == (NIGHTS[62].isoformat(), NIGHTS[75].isoformat())
    assert overview.last_skipped.startswith(f"a: waiting until {NIGHTS[75].date()}")


def test_no_longest_wait_trains_at_every_slot(database):
    eager = Schedule(schedule="0 2 * * *", longest_wait_days=0)
    assert trained_nights(database, range(1, 6), eager) == [1, 2, 3, 4, 5]


def test_a_backlog_costs_one_small_cycle_and_not_a_run_of_them(database):
    assert trained_nights(database, range(15, 50)) == [15, 17, 32, 47]


def test_a_cycle_by_hand_counts(database):
    (cycle,) = cycle_queue.submit(database, "a", None, NIGHTS[1] - timedelta(hours=3))
    complete(database, cycle, 1)

    assert trained_nights(database, [1, 2, 3]) == [3]


def test_slots_do_not_overlap_and_one_that_failed_is_tried_again(database):
    (cycle,) = timetable.take_slot(database, NIGHTLY, NIGHTS[1])
    assert timetable.take_slot(database, NIGHTLY, NIGHTS[2]) == []
    assert timetable.outlook(database)[1] == "a: an earlier cycle had not finished"
    complete(database, cycle, 1, rounds=3)

    (cycle,) = timetable.take_slot(database, NIGHTLY, NIGHTS[2] + timedelta(seconds=1))
    cycle_queue.finish(database, cycle, None, "acme: its policy forbids it")

    assert timetable.overview(database).last_skipped == "a: acme: its policy forbids it"
    assert timetable.outlook(database)[1] == "a: the cycle did not finish"
    assert trained_nights(database, [3]) == [3]


def test_a_daemon_catches_up_once_when_its_members_are_back_and_follows_a_change(deployment, federate):
    nodes = federate(deployment.init(rounds=2).start(), 4)
    nodes[0].script = lambda *_: Reply(refusal=REFUSAL_HOURS)
    deployment.add_model("a")
    database = deployment.home.database
    deployment.daemon.kill()
    deployment.json("schedule", "0 0 1 1 *", "--longest-wait", 0)
    long_ago = "UPDATE timetable SET settled_at = '2001-06-01T00:00:00Z'"
    database.execute(long_ago)

    deployment.start()

    wait_until(lambda: models.find(database, "a").version == 1)
    (cycle,) = database.rows("SELECT report FROM cycles")
    assert len(json.loads(cycle["report"])["members"]) == 3
    assert "outside the hours" in json.loads(cycle["report"])["refused"][nodes[0].name]

    with database.transaction():
        timetable.change(database, Schedule(schedule="0 0 1 2 *"))
        database.execute(long_ago)

    wait_until(lambda: "slot skipped for a: waiting until" in deployment.log())
    assert "waiting until" in deployment.json("status")["last_skipped"]
    assert database.value("SELECT count(*) FROM cycles") == 1
