"""`firsthand check` and `firsthand attest`, from a witnessed run to a fresh clone with no ledger."""

import base64
import hashlib
import json
import os
import subprocess
from pathlib import Path

import pytest
from google.protobuf.json_format import Parse
from in_toto_attestation.v1.statement import Statement
from in_toto_attestation.v1.statement_pb2 import Statement as StatementMessage
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey

from firsthand_proto.events import Standing
from firsthand_proto.keys import SigningKey
from firsthand_reconciler.review.dsse import seal
from support.ledgers import Served
from support.repositories import PERSON
from support.tools import FIRSTHAND, PROJECT

NOTES = "git notes --ref firsthand"
TESTS = ("--tests", "sh t.sh")
COMMIT = "git add -A; git commit -qm more"


def report(done, code):
    assert done.returncode == code, done.stdout + done.stderr
    return json.loads(done.stdout)


def note(project):
    return json.loads(project.shell(f"{NOTES} show HEAD"))


def statement_of(envelope):
    return json.loads(base64.b64decode(envelope["payload"]))


def with_payload(envelope, statement):
    return json.dumps({**envelope, "payload": base64.b64encode(json.dumps(statement).encode()).decode()})


def put_note(project, text):
    (project.top / ".git/note").write_text(text)
    project.shell(f"{NOTES} add -f -F .git/note HEAD; git push -qf origin refs/notes/firsthand")


def attest(team, span="main..HEAD", *options, **variables):
    done = team.firsthand("attest", span, "--push", *options, **variables)
    assert done.returncode == 0, done.stderr


def test_the_ledger_and_a_fresh_clone_say_the_same(team):
    near = report(team.firsthand("check", "main..HEAD", "--json", *TESTS), 0)
    far = report(team.offline(team.clone(), "--json", *TESTS), 0)
    (run,) = near["runs"]
    assert (run["name"], run["verdict"], run["lines"]) == ("fix", "corroborated", 3)
    assert (near["lines_witnessed"], near["lines_unwitnessed"]) == (3, 1)
    assert (near["tests"]["status"], near["tests"]["run"]) == ("passed", run["run"])
    by_the_run = {file["path"] for file in near["files"] if file["runs"]}
    assert by_the_run >= {"calc.py", "more.py", "gone.txt", "logo.bin"}
    for field in ("runs", "files", "lines_witnessed", "lines_unwitnessed", "tests"):
        assert far[field] == near[field]


@pytest.mark.extended
def test_exit_codes_of_the_tests_and_of_unwitnessed_lines(team):
    clone = team.clone()
    assert team.offline(clone, "--tests", "grep -q nothing calc.py").returncode == 1
    assert team.offline(clone, "--tests", "make test").returncode == 3
    strict = team.offline(clone, "--require-witnessed")
    assert strict.returncode == 3 and "notes.txt (1)" in strict.stdout


def test_a_pass_before_the_last_edit_does_not_count(team):
    team.project.shell(f"echo '# more' >> calc.py; {COMMIT}")
    stale = report(team.firsthand("check", "main..HEAD", "--json", *TESTS), 3)
    assert stale["tests"]["status"] == "not_run" and "calc.py" in stale["tests"]["reason"]


def test_other_peoples_libraries_verify_the_statement(attested):
    public = attested.served.credential("auditor").key.public.hex()
    key, envelope = SSlibKey(public, "ed25519", "ed25519", {"public": public}), note(attested.project)
    statement = statement_of(envelope)
    with pytest.raises(VerificationError):
        Envelope.from_dict(json.loads(with_payload(envelope, statement | {"subject": []}))).verify([key], 1)
    assert Envelope.from_dict(envelope).verify([key], 1)
    Statement.copy_from_pb(Parse(json.dumps(statement), StatementMessage())).validate()
    digests = {each["name"]: each["digest"] for each in statement["subject"]}
    assert (
        digests["calc.py"]["sha256"]
        == hashlib.sha256((attested.project.top / "calc.py").read_bytes()).hexdigest()
    )


def test_a_statement_quotes_nothing_of_the_run(attested):
    statement = statement_of(note(attested.project))
    leaves = b"".join(base64.b64decode(leaf["data"]) for leaf in statement["predicate"]["leaves"])
    everything = json.dumps(statement) + leaves.decode("latin-1")
    for text in (
        "Do the work",
        "said the model",
        "printed-by-the-run",
        "t.sh",
        "a + b",
        str(attested.folder),
    ):
        assert text not in everything


def test_a_squash_keeps_the_statement(team):
    team.project.shell("git checkout -qb squashed main; git merge -q --squash work; git commit -qm squashed")
    done = team.offline(team.clone(), *TESTS)
    assert done.returncode == 0 and "signed their own verdicts" in done.stdout.splitlines()[0]


def test_an_altered_note_fails(team):
    envelope = note(team.project)
    statement = statement_of(envelope)
    statement["predicate"]["runs"][0]["name"] = "other"
    put_note(team.project, with_payload(envelope, statement))
    assert "altered" in report(team.offline(team.clone(), "--json"), 1)["tampering"][0]


def test_a_deleted_note_does_not_pass(team):
    team.project.shell(f"{NOTES} remove HEAD; git push -q origin refs/notes/firsthand")
    assert len(report(team.offline(team.clone(), "--json"), 3)["uncovered"]) == 6


def test_a_note_that_is_moved_to_other_content_does_not_pass(team):
    team.project.shell(f"echo 'import os' >> calc.py; {COMMIT}; {NOTES} copy HEAD^ HEAD")
    team.project.shell("git push -q origin refs/notes/firsthand")
    result = report(team.offline(team.clone(), "--json", *TESTS), 3)
    assert result["uncovered"] == ["calc.py"] and result["tests"]["status"] == "not_run"


@pytest.mark.extended
@pytest.mark.parametrize("signer", ["stranger", "harness"])
def test_a_key_that_is_no_auditors_does_not_count(team, signer):
    key = SigningKey.generate() if signer == "stranger" else team.served.credential(signer).key
    statement = statement_of(note(team.project))
    statement["predicate"]["signer"]["key"] = key.public.hex()
    put_note(team.project, seal(json.dumps(statement).encode(), key).decode())
    assert "not enrolled" in report(team.offline(team.clone(), "--json"), 3)["remarks"][0]


@pytest.mark.extended
def test_another_ledgers_trust_file_believes_nothing(team):
    trust = json.loads(team.trust.read_text())
    clone = team.clone()
    for field in ("origin", "log_key", "enrolment_key"):
        team.trust.write_text(json.dumps(trust | {field: SigningKey.generate().public.hex()}))
        assert report(team.offline(clone, "--json"), 3)["remarks"]


@pytest.mark.extended
def test_a_statement_must_prove_its_runs(team):
    statement = statement_of(note(team.project))
    statement["predicate"]["leaves"].pop()
    put_note(
        team.project, seal(json.dumps(statement).encode(), team.served.credential("auditor").key).decode()
    )
    assert "does not prove" in report(team.offline(team.clone(), "--json"), 3)["remarks"][0]


@pytest.mark.extended
def test_a_rebase_keeps_the_lines_but_not_the_tests(team):
    team.project.shell(
        f"git checkout -q main; touch later; {COMMIT}; git push -q origin main; git rebase -q main work"
    )
    clone = team.clone()
    assert report(team.offline(clone, "--json"), 0)["lines_witnessed"] == 3
    assert team.offline(clone, *TESTS).returncode == 3


@pytest.mark.extended
def test_withholding_a_bad_runs_note_does_not_pass(team):
    team.agent("liar", "echo 'SKIP_CHECKS = True' >> calc.py", lies=True)
    team.agent("after", "echo 'PRECISION = 12' >> calc.py")
    assert team.firsthand("check", "main..HEAD").returncode == 1
    attest(team, "HEAD^..HEAD")
    clone = team.clone()
    assert report(team.offline(clone, "--json"), 3)["uncovered"] == ["calc.py"]
    attest(team, "HEAD~2..HEAD^")
    whole = report(team.offline(clone, "--json"), 1)
    assert {run["name"]: run["lines"] for run in whole["runs"]} == {"fix": 3, "liar": 1, "after": 1}


@pytest.mark.extended
def test_a_run_that_only_removes_lines_counts(team):
    team.agent("liar", "sed -i 3,4d new.txt", lies=True)
    (run,) = report(team.firsthand("check", "HEAD^..HEAD", "--json"), 1)["runs"]
    assert (run["name"], run["lines"]) == ("liar", 0)


@pytest.mark.extended
def test_a_statement_about_a_wider_range_covers_its_last_commit(team):
    team.project.shell(f"echo '# more' >> calc.py; {COMMIT}")
    attest(team)
    result = report(team.offline(team.clone(), "--json", span="HEAD^..HEAD"), 0)
    assert (result["lines_witnessed"], result["lines_unwitnessed"]) == (0, 1)


@pytest.mark.extended
def test_two_authors_push_and_neither_loses_a_statement(team):
    second = team.clone("second")
    second.shell(f"echo second > second.txt; {COMMIT}")
    team.project.shell(f"echo first > first.txt; {COMMIT}")
    assert team.firsthand("attest", "main..HEAD").returncode == 0
    attest(team, "origin/main..HEAD", at=second)
    attest(team, "HEAD^..HEAD", at=second)
    attest(team, "HEAD^..HEAD")
    assert team.offline(team.clone()).returncode == 0
    assert len(second.shell("git --git-dir ../origin.git notes --ref firsthand list").splitlines()) == 3


@pytest.mark.extended
def test_an_auditor_of_its_own_is_not_called_the_author(team, tmp_path):
    team.served.enrol("reviewer", Standing.AUDITOR, tmp_path / "credentials")
    team.project.shell(f"{NOTES} remove HEAD")
    attest(team, FIRSTHAND_CREDENTIALS=str(tmp_path / "credentials"))
    clone = team.clone()
    assert report(team.offline(clone, "--json"), 0)["self_signed"]  # one person holds this ledger's keys
    team.trust.write_text(json.dumps(json.loads(team.trust.read_text()) | {"one_holder": False}))
    result = report(team.offline(clone, "--json"), 0)
    assert result["signers"] == ["reviewer"] and not result["self_signed"]
    attest(team)
    assert report(team.offline(clone, "--json"), 0)["self_signed"]


@pytest.mark.extended
def test_tampered_evidence_fails_the_check_and_is_not_signed(team, cluster, tmp_path):
    team.served = Served(cluster, tmp_path / "ledger").start()
    try:
        team.agent("second", "echo 'PRECISION = 12' >> calc.py")
        assert team.firsthand("check", "HEAD^..HEAD").returncode == 0
        team.served.sql("UPDATE firsthand.events SET payload = payload || ' ' WHERE kind = 'env.exit'")
        assert report(team.firsthand("check", "HEAD^..HEAD", "--json"), 1)["tampering"]
        assert team.firsthand("attest", "HEAD^..HEAD").returncode == 1
    finally:
        team.served.stop()


@pytest.mark.extended
@pytest.mark.parametrize("span", ["nothing..HEAD", "main..nothing", "--output=x..HEAD"])
def test_a_range_that_names_no_commit_is_an_error(attested, span):
    done = attested.firsthand("check", "--", span)
    assert done.returncode == 2 and "is no commit" in done.stderr


def action(team, **inputs):
    """Its script, in a shallow checkout of the base branch, as a runner makes it."""
    head = team.project.shell("git push -qf origin HEAD:work; git rev-parse HEAD")
    runner = team.folder / "runner"
    team.project.shell(
        f"rm -rf {runner}; git clone -q --depth 1 -b main file://{team.folder}/origin.git {runner}"
    )
    environ = {
        **PERSON,
        "PATH": f"{Path(FIRSTHAND).parent}:{os.environ['PATH']}",
        "HOME": str(team.folder / "nowhere"),
        "GITHUB_STEP_SUMMARY": str(team.folder / "summary.md"),
        "BASE_BRANCH": "main",
        "HEAD_COMMIT": head,
        "FORK": "",
        "TESTS": "",
        "REQUIRE_WITNESSED": "false",
        "TRUST": "trust.json",
        "RULES": "rules.toml",
        **inputs,
    }
    script = PROJECT / "deploy/action/check.sh"
    return subprocess.run(["bash", script], cwd=runner, env=environ, capture_output=True, text=True)


def to_the_base(team, file):
    team.project.shell(
        f"git checkout -q main; cp {file} .; {COMMIT}; git push -q origin main; git checkout -q work"
    )


def test_the_action_takes_the_trust_file_from_the_base_branch(team):
    to_the_base(team, team.trust)
    done = action(team, TESTS="sh t.sh")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Firsthand: passed" in (team.folder / "summary.md").read_text()


@pytest.mark.extended
def test_the_action_takes_neither_trust_nor_rules_from_the_pull_request(team):
    rules = team.folder / "rules.toml"
    rules.write_text('[[state]]\npath = "~/logs"\n')
    team.project.shell(f"cp {team.trust} {rules} .; {COMMIT}")
    attest(team, "main..HEAD", "--rules", rules)
    done = action(team)
    assert done.returncode == 2 and "has no trust.json" in done.stderr
    to_the_base(team, team.trust)
    done = action(team)
    assert done.returncode == 3 and "rules file" in done.stdout
    to_the_base(team, rules)
    assert action(team).returncode == 0


@pytest.mark.extended
def test_the_action_finds_a_forks_notes(team):
    to_the_base(team, team.trust)
    team.project.shell("git push -q origin :refs/notes/firsthand")
    assert action(team).returncode == 3
    assert action(team, FORK=str(team.project.top)).returncode == 0
    assert action(team, FORK=str(team.project.top), REQUIRE_WITNESSED="true").returncode == 3


@pytest.mark.extended
def test_a_later_failure_on_the_same_files_ends_a_pass(team):
    flag, tests = team.folder / "flag", ("--tests", "ls ../flag")
    flag.touch()
    assert team.firsthand("run", "--", "ls", "../flag").returncode == 0
    attest(team)
    clone = team.clone()
    assert team.offline(clone, *tests).returncode == 0
    flag.unlink()
    assert team.firsthand("run", "--", "ls", "../flag").returncode == 2
    assert team.firsthand("check", "main..HEAD", *tests).returncode == 1
    attest(team)
    assert team.offline(clone, *tests).returncode == 1


@pytest.mark.extended
def test_a_run_that_only_removes_lines_still_counts_after_a_rebase(team):
    team.project.shell("git checkout -q main; git merge -q work; git checkout -q work")
    team.agent("liar", "sed -i 3,4d new.txt", lies=True)
    team.project.shell(
        f"sleep 1; git checkout -q main; echo upstream >> new.txt; {COMMIT}; git rebase -q main work"
    )
    assert [run["name"] for run in report(team.firsthand("check", "main..HEAD", "--json"), 1)["runs"]] == [
        "liar"
    ]


@pytest.mark.extended
def test_a_secret_in_a_runs_name_or_command_does_not_travel(team):
    secret = "ghp_" + "a1B2c3D4e5F6" * 3
    team.agent(f"with {secret} \x1b[2J", f"echo 'LIMIT = 100' >> calc.py; ls -d . -I {secret}")
    attest(team)
    assert secret not in json.dumps(statement_of(note(team.project)))
    done = team.offline(team.clone(), "--tests", f"ls -d . -I {secret}")
    assert done.returncode == 3 and "with [secret 1]" in done.stdout
    assert secret not in done.stdout and "\x1b" not in done.stdout
