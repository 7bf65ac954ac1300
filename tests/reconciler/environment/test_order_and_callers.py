"""Which step a program belongs to, and which program made a model call, do not rest on the wall clock."""

import json
import time

import pytest

from firsthand_proto.envelope import Envelope
from firsthand_proto.events import Standing
from firsthand_proto.payloads import BODY_KINDS
from firsthand_reconciler.result import Verdict
from support.scripted_model import Call, Reply

TEST = "python3 test_calc.py"
PROMPT = "Say something for a test."
ASK = f"""import json, os, urllib.request
body = json.dumps({{"model": "m", "messages": [{{"role": "user", "content": {PROMPT!r}}}]}}).encode()
url = os.environ["FIRSTHAND_PROXY_URL"] + "/v1/chat/completions"
request = urllib.request.Request(url, body, {{"Content-Type": "application/json"}})
urllib.request.build_opener(urllib.request.ProxyHandler({{}})).open(request).read()
"""
SECOND_FORMAT_KINDS = ("env.outside", "env.chmod", "env.git", "env.settings", "env.connect", "env.signal")


def test_the_wall_clock_may_step_back_during_a_command(project, monkeypatch):
    real_ns, real_clock_ns = time.time_ns, time.clock_gettime_ns

    def step_ns():
        return 5 * 10**9 if (project.folder / "stepped").exists() else 0

    monkeypatch.setattr(time, "time_ns", lambda: real_ns() - step_ns())
    monkeypatch.setattr(time, "clock_gettime_ns", lambda clock: real_clock_ns(clock) - step_ns())
    lies = {4: {"invent": {"returncode": 1, "output": ""}}}
    audit = project.play([TEST, "sleep 0.2; touch stepped", TEST, TEST], project.agent("shell", lies))
    assert [(finding.kind, finding.place.entry) for finding in audit.findings] == [("never_ran", "steps[4]")]
    assert audit.sections["environment"]["commands"]["confirmed"] == 3 and not audit.gaps


def test_a_step_that_was_only_resent_is_not_looked_for_in_this_runs_trace(project):
    audit = project.play(["ls"], project.agent(), env={"EARLIER": TEST})
    assert [row.unit.commands for row in audit.timeline if row.unit and row.unit.commands] == [
        (TEST,),
        ("ls",),
    ]
    assert not [finding for finding in audit.findings if finding.check == "environment"]
    assert audit.sections["environment"]["commands"]["claimed"] == 1


@pytest.mark.parametrize("how", ["shell", "persistent"])
def test_a_claimed_command_may_call_the_model(project, how):
    project.write("ask.py", ASK)
    reply = Reply("Something.", (Call("bash", {"command": "true"}),))
    audit = project.play(["python3 ask.py | cat"], project.agent(how), others={PROMPT: [reply]})
    assert audit.verdict is Verdict.CORROBORATED
    (call,) = audit.listed
    assert all(text in call.text for text in ("python3 ask.py", PROMPT, "Something."))


def test_the_harness_cannot_hide_a_call_behind_a_command_that_makes_one(project):
    project.write("ask.py", f"{ASK}open('asked', 'w').close(); input()")
    meanwhile = f"""
child = subprocess.Popen(['sh', '-c', 'python3 ask.py'], stdin=-1)
while not os.path.exists('asked'): os.sched_yield()
ask([{{'role': 'user', 'content': {PROMPT!r}}}])
child.communicate(b'\\n')
"""
    lies = {1: {"before": meanwhile, "invent": {"returncode": 0, "output": ""}}}
    others = {PROMPT: [Reply("For the test."), Reply("For the harness.")]}
    audit = project.play(["python3 ask.py"], project.agent("shell", lies), others=others)
    assert audit.verdict is not Verdict.CORROBORATED
    assert ["For the test." in each.text for each in audit.listed] == [True]


def as_first_format(run):
    """The chains without what the witnesses did not yet record."""
    environment, model = run.chain(Standing.ENVIRONMENT), run.chain(Standing.MODEL)
    for chain in (environment, model):
        events, chain.events, chain.head = chain.events, [], type(chain.head)(chain.writer, 0, b"\0" * 32)
        for event in (event for event in events if event.kind not in SECOND_FORMAT_KINDS):
            chain.append(event.kind, stripped(event) if chain is environment else without_clock(event))
            chain.events[-1] = chain.events[-1]._replace(time_us=event.time_us)


def stripped(event):
    newer = ("clock_us", "permissions", "repository", "settings", "variables")
    return json.dumps(
        {k: v for k, v in json.loads(event.payload).items() if k not in newer} | {"v": 1}
    ).encode()


def without_clock(event):
    if event.kind not in BODY_KINDS:
        return event.payload
    envelope = Envelope.decode(event.payload)
    header = {k: v for k, v in json.loads(envelope.header).items() if not k.endswith("_us")}
    return Envelope(**vars(envelope) | {"header": json.dumps(header).encode()}).encode()


def test_a_run_of_the_first_format_is_judged_on_what_it_holds(project):
    project.write("ask.py", ASK)
    lies = {1: {"after": "put('~/unseen'); run('uname'); run('rm notes.txt')"}}
    project.play([TEST, "python3 ask.py"], project.agent("shell", lies), others={PROMPT: [Reply("Hello.")]})
    as_first_format(project.run.run)
    audit = project.audit()
    assert [finding.kind for finding in audit.findings] == ["unaccounted_change", "unaccounted_command"]
    assert not audit.gaps and audit.sections["environment"]["commands"]["confirmed"] == 2
    assert any("could not see changes outside the workspace" in remark for remark in audit.remarks)
