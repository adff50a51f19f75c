"""`bot`, against a real Synapse."""

import subprocess
from contextlib import contextmanager
from dataclasses import replace

import pytest

from tests.support.cli import COMMAND, REPOSITORY, closurescan_cli
from tests.support.large_history import night
from tests.support.runs import exposed, package, record, run, runtime
from tests.support.synapse import Synapse, body, thread_root
from tests.support.waiting import wait_until


class Chat:
    def __init__(self, synapse):
        self.bot, self.admin, self.member = map(synapse.user, ("bot", "admin", "member"))
        self.room = self.admin.create_room(self.member)
        self.night()
        self.night("jax")

    def night(self, *failing):
        names = ("jax", "skorch", "timm")
        victims = (package(n, "broken" if n in failing else "ok", by=["other"]) for n in names)
        record(run(package("torch", by=[self.member.name]), *victims))

    @contextmanager
    def listening(self):
        command = [*COMMAND, "bot", "--homeserver", self.bot.url, "--room", self.room]
        command += ["--site-url", "https://example.org"]
        options = {"env": self.bot.environment, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **options) as process:
            try:
                assert "listening in 1 room" in process.stderr.readline()
                yield self
                assert process.poll() is None, process.stderr.read()
            finally:
                process.kill()

    def replies_to(self, question, room=None):
        def answered(event):
            return event["content"].get("m.relates_to", {}).get("m.in_reply_to", {}).get("event_id")

        events = self.admin.messages(room or self.room, self.bot)
        return [event for event in events if answered(event) == question]

    def ask(self, text, user=None, **content):
        question = (user or self.member).say(self.room, text, **content)
        (reply,) = wait_until(lambda: self.replies_to(question))
        return body(reply)

    def notify(self):
        """Returns the last message."""
        assert self.bot.cli("notify", self.room).status == 0
        return self.admin.messages(self.room, self.bot)[-1]


@pytest.fixture
def chat(synapse):
    with Chat(synapse).listening() as listening:
        yield listening


def report_text(tmp_path):
    closurescan_cli("report", "-o", tmp_path / "site")
    return (tmp_path / "site/index.html").read_text()


def test_it_answers_from_the_history(chat):
    assert "1 broken, 3 ok" in chat.ask("!closurescan status")
    assert "import jax fails: scipy 1.0 needs GLIBCXX_3.4.30" in chat.ask("!why jax")
    assert "It brings in libstdc++ from GCC 11" in chat.ask("why python3Packages.torch")
    assert "Did you mean torch?" in chat.ask(f"{chat.bot.name}: why trch")
    assert "Yours to fix: libstdc++ from GCC 11" in chat.ask("mine")
    error = f"{runtime(11)}: version `GLIBCXX_3.4.30' not found (required by /x/_fft.so)"
    assert "This is known: libstdc++ from GCC 11" in chat.ask(f"!explain\n```\n{error}\n```")
    chat.night("jax", "skorch")
    assert "2 broken" in chat.ask("status")


def test_it_keeps_out_of_conversation(chat):
    chatter = [chat.member.say(chat.room, text) for text in ("why not?", "mine is fine", "hello")]
    chat.ask("status")
    assert [chat.replies_to(each) for each in chatter] == [[], [], []]


def test_a_claim_in_the_thread_shows_in_the_report_and_quiets_pings(chat, tmp_path):
    opening = chat.notify()
    assert opening["content"]["m.mentions"] == {"user_ids": [chat.member.id]}
    in_thread = {"m.relates_to": {"rel_type": "m.thread", "event_id": opening["event_id"]}}
    assert f"claimed by {chat.member.id}" in chat.ask("claim", **in_thread)
    assert f"Claimed by {chat.member.id}" in report_text(tmp_path)
    chat.night("jax", "skorch")
    update = chat.notify()
    assert (thread_root(update), update["content"]["m.mentions"]) == (opening["event_id"], {})


def test_muting_needs_power_a_date_and_a_reason(chat, tmp_path):
    mute = "mute torch until 2999-01-01 <b>waits</b> for CUDA 12"
    assert "needs power level 50" in chat.ask(mute)
    assert "Muted" not in report_text(tmp_path)
    for incomplete in ("2999-01-01", "2001-01-01 too late"):
        assert "A mute needs" in chat.ask(f"mute torch until {incomplete}", chat.admin)
    assert "muted until 2999-01-01" in chat.ask(mute, chat.admin)
    assert "&lt;b&gt;waits&lt;/b&gt; for CUDA 12" in report_text(tmp_path)
    assert chat.notify()["content"]["m.mentions"] == {}


def test_opting_out_stops_pings(chat):
    chat.ask("optout")
    assert chat.notify()["content"]["m.mentions"] == {}


def test_chat_text_is_not_run_or_opened(chat, tmp_path):
    trap = tmp_path / "ran"
    for text in (
        f"$(touch {trap})",
        f'${{builtins.exec ["touch" "{trap}"]}}',
        "'; DROP TABLE runs",
    ):
        assert "no such package" in chat.ask(f"!closurescan why {text}")
    log = REPOSITORY / "tests/data/logs/mesa-driver.log"
    assert "no failed import" in chat.ask(f"!closurescan explain {log}")
    assert "1 broken" in chat.ask("status")
    assert not trap.exists()


def test_it_stays_in_its_rooms(chat):
    elsewhere = chat.admin.create_room(chat.bot)
    question = chat.admin.say(elsewhere, "!closurescan status")
    chat.ask("status")
    assert chat.replies_to(question, elsewhere) == []


def test_replies_are_limited_for_each_user(chat):
    for _ in range(13):
        chat.member.say(chat.room, "status")
    chat.ask("status", chat.admin)
    assert len(chat.admin.messages(chat.room, chat.bot)) == 10 + 1


def test_it_skips_old_messages_and_survives_restarts(tmp_path):
    with Synapse(tmp_path) as synapse:
        chat = Chat(synapse)
        old = chat.member.say(chat.room, "status")
        with chat.listening():
            chat.ask("claim jax")
        meanwhile = chat.member.say(chat.room, "status")
        with chat.listening():
            (reply,) = wait_until(lambda: chat.replies_to(meanwhile))
            assert "claimed by" in body(reply)
            synapse.restart()
            chat.ask("status")
        assert chat.replies_to(old) == []
        assert len(chat.admin.messages(chat.room, chat.bot)) == 3


def test_it_answers_for_each_named_configuration(chat):
    for name, verdict in (("cuda", "broken"), ("plain", "ok")):
        night = run(package("torch"), package("jax", verdict))
        record(replace(night, info=replace(night.info, configuration={"name": name})))
    cuda, plain = chat.ask("why jax").split("In plain:")
    assert "In cuda:" in cuda
    assert "jax is broken" in cuda.replace("`", "")
    assert "https://example.org/cuda/packages/" in cuda
    assert "jax is ok" in plain.replace("`", "")
    assert f"claimed by {chat.member.id}" in chat.ask("claim jax")
    assert chat.ask("optout") == f"I will not ping {chat.member.id}."


def test_a_forecast_can_be_found_and_claimed(chat):
    record(run(exposed("jax", by=[chat.member.name]), exposed("torch", by=[chat.member.name])))
    assert "Yours to fix: python3Packages.torch on GCC 11.3.0" in chat.ask("mine")
    assert f"claimed by {chat.member.id}" in chat.ask("claim torch")


@pytest.mark.long
def test_a_maintainer_finds_their_own_among_scores_of_causes(chat):
    record(night(culprits_maintainer=chat.member.name))
    assert chat.bot.cli("notify", chat.room).status == 0
    summary, *others = chat.admin.messages(chat.room, chat.bot)
    assert "The smallest share one thread" in body(summary)
    threads = [each for each in others if "m.relates_to" not in each["content"]]
    assert len(threads) == 21  # Twenty causes have their own.
    answer = chat.ask("!closurescan mine")
    assert "Yours to fix: import error in lib79" in answer
    assert f"index.html#all?maintainer={chat.member.name}" in answer
    assert "And 83 more causes." in chat.ask("status")
