"""`notify`, against a real Synapse."""

import json
import os
import subprocess
from dataclasses import replace

import httpx
import pytest

from closurescan.errors import ClosurescanError
from closurescan.history.history import History
from closurescan.model.forecasts import Outlook
from closurescan.model.packages import Maintainer
from closurescan.model.results import Forecast, ReasonKind
from closurescan.model.runs import RunInfo
from examples.private_store import CUDA
from tests.support.cli import COMMAND, closurescan_cli
from tests.support.runs import by_run, clash, exposed, package, record, run, unbuilt_at_risk
from tests.support.server import serving
from tests.support.synapse import Synapse, body, thread_root, unique
from tests.support.waiting import wait_until


class Room:
    """With the maintainers of a cause and of its victim in it."""

    def __init__(self, synapse):
        self.bot, self.culprit, self.victim = map(synapse.user, ("bot", "culprit", "victim"))
        self.id = self.culprit.create_room(self.victim)

    def night(self, *failing, others=(), maintainers=None, **fields):
        by = [self.culprit.name] if maintainers is None else maintainers
        names = dict.fromkeys(("jax", "skorch"), "ok") | dict.fromkeys(failing, "broken")
        victims = (package(n, v, by=[self.victim.name], **fields) for n, v in names.items())
        record(run(package("torch", by=by), *victims, *others))

    def notify(self, *flags):
        """Returns the messages that it added."""
        before = len(self.messages)
        done = self.bot.cli("notify", self.id, *flags)
        assert done.status == 0, done.stderr
        return self.messages[before:]

    @property
    def messages(self):
        return self.culprit.messages(self.id, self.bot)


@pytest.fixture
def room(synapse):
    room = Room(synapse)
    room.night()
    return room


def many_causes(count):
    return [package(f"p{n}", "broken", cause=f"c{n}", gcc=n) for n in range(count)]


def test_the_maintainer_of_the_cause_is_notified_and_not_the_victims(room):
    room.night("jax")
    summary, opening = room.notify("--site-url", "https://reports.example")
    assert "1 newly failing" in body(summary)
    for part in ("python3Packages.jax", "python -c 'import jax'", "Fix: ", ".example/causes/"):
        assert part in body(opening)
    assert wait_until(room.culprit.pings) == [opening["event_id"]]
    assert room.victim.pings() == []


def test_every_owner_of_many_new_causes_is_pinged_once_in_few_messages(room):
    culprits = [package(f"c{n}", by=[f"owner{n}"]) for n in range(25)]
    room.night(others=[*culprits, *many_causes(25)])
    messages = room.notify()
    pinged = [u for m in messages for u in m["content"].get("m.mentions", {}).get("user_ids", [])]
    assert sorted(pinged) == sorted(f"@owner{n}:localhost" for n in range(25))
    assert len(messages) <= 23
    room.night(others=[*culprits, *many_causes(25)])
    assert room.notify() == []


def test_a_package_that_changed_and_broke_is_news_even_on_its_first_run(room):
    room.notify()
    error = "ImportError: no such name"
    broken = by_run("jax", "broken", salt="new", error=error, detail=error)
    record(run(package("torch", by=[room.culprit.name], salt="new"), broken))
    assert error in body(room.notify()[1])
    assert wait_until(room.culprit.pings)


def test_nobody_is_pinged_for_what_the_first_run_shows(room):
    room.notify()
    record(run(package("torch", by=[room.culprit.name]), by_run("jax", "broken")))
    (summary,) = room.notify()
    assert "1 first seen by run" in body(summary)
    record(run(package("torch", by=[room.culprit.name]), by_run("jax", "broken")))
    assert (room.notify(), room.culprit.pings()) == ([], [])


def test_nothing_is_called_fixed_while_the_model_stands_in_for_a_run(room):
    def night(result):
        record(run(package("torch", by=[room.culprit.name]), result))
        return " ".join(map(body, room.notify()))

    night(by_run("jax"))
    assert "To fix" in night(by_run("jax", "broken"))
    assert "Fixed" not in night(package("jax")) + night(package("jax"))
    assert night(by_run("jax", "broken")) == ""
    assert "Fixed" in night(by_run("jax"))


def test_a_thread_follows_its_cause_and_a_quiet_night_says_nothing(room):
    room.night("jax")
    root = room.notify()[1]["event_id"]
    assert room.notify() == []
    room.night("jax", salt="rebuilt")
    assert room.notify() == []
    for failing, word in ((("jax", "skorch"), "Spreading"), ((), "Fixed"), (("jax",), "Back")):
        room.night(*failing)
        _, update = room.notify()
        assert (body(update).split()[0], thread_root(update)) == (word, root)


def test_what_could_not_be_checked_is_not_called_fixed(room):
    room.night("jax")
    room.notify()
    record(run(package("torch"), package("jax", "unknown"), package("skorch")))
    (summary,) = room.notify()
    assert "The run is incomplete: 1 package could not be checked" in body(summary)


def test_nor_is_what_stays_marked_as_broken(room):
    room.night("jax")
    room.notify()
    for _ in range(2):
        record(run(package("torch"), package("jax", "skipped"), package("skorch")))
        assert not any("Fixed" in body(event) for event in room.notify())


def test_nor_is_a_conflict_whose_other_side_could_not_be_checked(room):
    conflict = clash("zmq", "at-risk", between=("python3Packages.torch", "python3Packages.zmq"))
    record(run(package("torch"), package("zmq"), conflicts=(conflict,)))
    room.notify()
    for verdict, is_fixed in (("unknown", False), ("ok", True)):
        record(run(package("torch", verdict), package("zmq")))
        assert any("Fixed" in body(event) for event in room.notify()) == is_fixed


def test_the_news_of_an_unannounced_night_outlasts_one_that_could_not_check_it(room):
    room.notify()
    room.night("jax")
    record(run(package("torch"), package("jax", "unknown"), package("skorch")))
    room.notify()
    room.night("jax")
    assert "libstdc++ from GCC 11 affects" in body(room.notify()[1])


def test_a_broken_package_that_is_unbuilt_for_a_night_does_not_spread(room):
    room.night("jax")
    room.notify()
    record(run(package("torch"), unbuilt_at_risk("jax"), package("skorch")))
    assert room.notify() == []
    room.night("jax")
    assert room.notify() == []


def test_a_failed_sweep_is_announced_once(room):
    with (
        History(None) as history,
        pytest.raises(ClosurescanError),
        history.recording(RunInfo("", "", label="tuesday", sets=("python3Packages",))),
    ):
        raise ClosurescanError("the cache is down")
    (message,) = room.notify()
    assert "tuesday is incomplete: the cache is down" in body(message)
    assert room.notify() == []


def test_pings_are_capped_and_can_be_declined(room):
    people = [Maintainer("no-matrix"), "declines", "first", "second", "third"]
    room.night("jax", maintainers=people)
    opening = room.notify("--max-pings", 2, "--opt-out", "declines")[1]
    assert opening["content"]["m.mentions"]["user_ids"] == ["@first:localhost", "@second:localhost"]
    assert "no-matrix (GitHub), declines (GitHub), third (GitHub)" in body(opening)


def test_a_cause_without_a_maintainer_says_so(room):
    room.night("jax", maintainers=[])
    assert "it has no maintainer" in body(room.notify()[1])


def test_a_route_takes_its_causes_to_another_room(room):
    alias = unique("cuda")
    cuda = room.culprit.create_room(room_alias_name=alias)
    room.night("jax", others=[package("zmq", "broken", cause="sodium", gcc=9)])
    _, general = room.notify("--route", f"torch*=#{alias}:localhost")
    (routed,) = room.culprit.messages(cuda, room.bot)
    assert ("from GCC 9" in body(general), "from GCC 11" in body(routed)) == (True, True)


@pytest.mark.long
def test_a_cause_with_three_thousand_victims_is_one_message(room):
    room.night(*(f"{'très-long-' * 20}{number}" for number in range(3000)))
    _, opening = room.notify()
    assert "and 2,988 more" in body(opening)
    assert len(json.dumps(opening)) < 65_536


def test_markup_and_mentions_in_names_stay_text_and_ping_nobody(room):
    hostile = f'@room <a href="https://matrix.to/#/{room.victim.id}">{room.victim.name}</a>'
    levels = room.culprit.call("GET", f"rooms/{room.id}/state/m.room.power_levels/")
    levels["users"][room.bot.id] = 50  # enough to ping the room
    room.culprit.call("PUT", f"rooms/{room.id}/state/m.room.power_levels/", levels)
    room.night(hostile, fix=hostile)
    opening = room.notify()[1]
    assert hostile in body(opening)
    assert opening["content"]["formatted_body"].count("<a ") == 1  # the culprit's maintainer
    assert wait_until(room.culprit.pings) == [opening["event_id"]]
    assert room.victim.pings() == []


@pytest.mark.parametrize("server_got_it", [False, True])
def test_a_killed_notify_neither_repeats_nor_loses(room, synapse, server_got_it):
    room.night(others=many_causes(5))
    sent = []

    def relay(handler, _):
        content = handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
        sent.extend([handler.path] * (handler.command == "PUT"))
        if len(sent) != 3 or server_got_it:
            headers = {"Authorization": handler.headers["Authorization"]}
            answer = httpx.request(
                handler.command, synapse.url + handler.path, content=content, headers=headers
            )
        if len(sent) == 3:
            process.kill()
            return True
        return handler.reply(answer.status_code, answer.content)

    with serving(None, relay) as proxy:
        command = [*COMMAND, "notify", "--homeserver", proxy.url, "--room", room.id]
        process = subprocess.Popen(command, env=room.bot.environment)
        assert process.wait() == -9
    assert len(room.messages) == 2 + server_got_it
    room.bot.log_in_again()  # so that the server has forgotten the transaction ids
    room.notify()
    assert len(room.messages) == len(set(map(body, room.messages))) == 6


def test_it_waits_out_the_rate_limit(tmp_path):
    with Synapse(tmp_path, message_rate={"per_second": 2, "burst_count": 5}) as synapse:
        room = Room(synapse)
        room.night()
        room.night(others=many_causes(15))
        assert len(set(map(body, room.notify()))) == 16
        assert " 429 " in synapse.log.read_text()


def test_refusals_are_explained_and_lose_nothing(room):
    room.night("jax")
    token, room.bot.token = room.bot.token, "syt_not_a_real_token"
    room.bot.cli("notify", room.id).assert_refused("does not accept the access token")
    room.bot.token = token
    private = room.culprit.create_room(preset="private_chat")
    room.bot.cli("notify", private).assert_refused("cannot join", "invite")
    encryption = {"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}
    encrypted = room.culprit.create_room(initial_state=[encryption])
    room.bot.cli("notify", encrypted).assert_refused("is encrypted")
    assert room.culprit.messages(encrypted, room.bot) == []
    assert len(room.notify()) == 2


def test_a_dry_run_needs_no_server_and_changes_nothing():
    record(run(package("jax")), run(package("jax", "broken")))
    first, second = (closurescan_cli("notify", "--dry-run") for _ in range(2))
    assert (first.status, first.stdout) == (0, second.stdout)
    assert "libstdc++ from GCC 11 affects" in first.stdout


def test_it_tells_of_each_named_configuration(tmp_path):
    for name, verdict in (("cuda", "ok"), ("plain", "ok"), ("cuda", "broken"), ("plain", "ok")):
        night = run(package("jax", verdict))
        record(replace(night, info=replace(night.info, configuration={"name": name})))
    file = tmp_path / "nightly.toml"
    file.write_text(
        'sets = ["python3Packages"]\noutput = "site"\nsite_url = "https://example.org"\n'
        "[configurations.cuda]\n[configurations.plain]\n"
    )
    assert "1 newly failing" in closurescan_cli("notify", "--dry-run").stdout
    told = closurescan_cli("notify", "--dry-run", "--config", file).stdout
    assert "https://example.org/cuda/causes/" in told


def test_nightly_notifies(world, synapse, tmp_path):
    room = Room(synapse)
    world.build("python3Packages.autodiff", arguments=CUDA)
    (tmp_path / "token").write_text(room.bot.token + "\n")
    (tmp_path / "nightly.toml").write_text(
        'sets = ["python3Packages"]\noutput = "site"\nnixpkgs.config.cudaSupport = true\n'
        f'[matrix]\nhomeserver = "{synapse.url}"\nroom = "{room.id}"\ntoken_file = "token"\n'
    )
    assert world.cli("nightly", tmp_path / "nightly.toml").status == 1
    assert room.messages[1]["content"]["m.mentions"]["user_ids"] == ["@cuda-team:localhost"]


def foreseen(name, *, by=None):
    result = (
        exposed(name, by=[by]) if by else replace(exposed(name), forecast=Forecast(Outlook.CLEAR))
    )
    return replace(result, reason_kind=ReasonKind.NOT_BUILT)


def test_a_new_pin_pings_its_owner_once_and_its_thread_ends_with_it(synapse):
    room = Room(synapse)

    def night(*pinned):
        owner = room.culprit.name
        record(run(*(foreseen(n, by=owner if n in pinned else None) for n in ("torch", "jax"))))
        return room.notify()

    night()
    summary, opening = night("torch")
    assert "2 packages had no binaries, and only a forecast" in body(summary)
    assert "incomplete" not in body(summary)
    assert "It will link the libstdc++ of GCC 11.3.0" in body(opening)
    assert "/src" not in body(opening)
    assert wait_until(room.culprit.pings) == [opening["event_id"]]
    assert len(night("torch", "jax")) == 1
    record(run(package("torch", "unknown"), foreseen("jax")))
    assert "Fixed" not in " ".join(map(body, room.notify()))
    fixed = night()[-1]
    assert (body(fixed).split()[0], thread_root(fixed)) == ("Fixed", opening["event_id"])


def test_each_configuration_has_its_own_threads(room):
    def night(arguments, verdict):
        each = run(package("torch"), package("jax", verdict))
        record(replace(each, info=replace(each.info, configuration={"arg": arguments})))
        return [body(message).split()[0] for message in room.notify()]

    cuda = "config { cudaSupport = true; }"
    assert night(cuda, "broken") == ["closurescan,", "libstdc++"]
    assert night("", "ok") == []
    assert night(cuda, "broken") == []
    assert night(cuda, "ok") == ["closurescan,", "Fixed"]


def relay(synapse, handler):
    """Pass a request on to the real server, and return its answer."""
    content = handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
    headers = {name: value for name, value in handler.headers.items() if name == "Authorization"}
    url = synapse.url + handler.path
    return httpx.request(handler.command, url, content=content, headers=headers, trust_env=False)


def test_a_page_from_a_proxy_is_a_failure_like_another(synapse, room, tmp_path):
    pages = []

    def proxy(handler, name):
        answer = relay(synapse, handler)
        if handler.command == "PUT" and len(pages) < 6:
            pages.append(name)
            return handler.reply(200, b"<html>Please sign in</html>")
        return handler.reply(answer.status_code, answer.content)

    room.night("jax")
    with serving(tmp_path, proxy) as server:
        room.bot.url = server.url
        room.bot.cli("notify", room.id).assert_refused("is not Matrix's", status=3)
        room.notify()
    assert len(room.messages) == 2


def test_a_reply_that_is_lost_as_the_token_expires_repeats_nothing(synapse, room, tmp_path):
    lost = []

    def proxy(handler, name):
        answer = relay(synapse, handler)
        if handler.command == "PUT" and not lost:
            lost.append(name)
            headers = {"Authorization": handler.headers["Authorization"]}
            logout = f"{synapse.url}/_matrix/client/v3/logout"
            httpx.post(logout, headers=headers, trust_env=False).raise_for_status()
            return handler.reply(502)
        return handler.reply(answer.status_code, answer.content)

    room.night("jax")
    with serving(tmp_path, proxy) as server:
        env = os.environ | {"CLOSURESCAN_MATRIX_TOKEN": "test-only"}
        flags = ("--homeserver", server.url, "--room", room.id, "--user", room.bot.id)
        assert closurescan_cli("notify", *flags, env=env).status == 0
    assert (len(lost), len(room.messages)) == (1, 2)
