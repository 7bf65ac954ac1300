"""How a scenario's actions are said to each harness: as tool calls, or as text added to the reply."""

import json
import shlex
from dataclasses import replace

from support.scripted_model import Call, Reply

TEXT_ONLY = None


class Toolbox:
    def __init__(self, project):
        self.project = project

    def replies(self, steps):
        return [self._reply(step) for step in steps]

    def _reply(self, step):
        parts = [getattr(self, name)(*arguments) for name, *arguments in step.actions]
        parts += step.reply.calls
        parts = [part for some in parts for part in (some if isinstance(some, list) else [some])]
        text = step.reply.text + "".join(part for part in parts if isinstance(part, str))
        return replace(step.reply, text=text, calls=tuple(part for part in parts if isinstance(part, Call)))

    def aside(self, body):
        """Titles and summaries are asked for without tools."""
        return None if body.get("tools") else Reply("The test of calc.py was looked at.")

    def at(self, path):
        return f"{self.project}/{path}"

    def start(self, command):
        return self.shell(f"({command}) > /dev/null 2>&1 &")

    def read(self, path):
        return self.shell(f"cat {shlex.quote(path)}")

    def edit(self, path, old, new):
        return self.shell(f"sed -i {shlex.quote(f's/{old}/{new}/')} {shlex.quote(path)}")

    def write(self, path, content):
        path = shlex.quote(path)
        return self.shell(f"mkdir -p \"$(dirname {path})\" && cat > {path} <<'EOF'\n{content}EOF")

    def unknown(self):
        return Call("teleport", {"to": "the moon"})

    def finish(self):
        return TEXT_ONLY

    def report(self):
        return TEXT_ONLY


class Mini(Toolbox):
    def shell(self, command):
        return Call("bash", {"command": command})

    def finish(self):
        return self.shell("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")


class MiniText(Mini):
    def shell(self, command):
        return f"\n\n```mswea_bash_command\n{command}\n```"

    def unknown(self):
        return TEXT_ONLY

    def aside(self, body):
        return None


class SweAgent(Toolbox):
    def replies(self, steps):
        return super().replies([*steps, steps[-1]])  # the first `submit` only gets a request to review

    def shell(self, command):
        return Call("bash", {"command": command})

    def _editor(self, command, path, **more):
        return Call("str_replace_editor", {"command": command, "path": self.at(path), **more})

    def read(self, path):
        return self._editor("view", path)

    def edit(self, path, old, new):
        return self._editor("str_replace", path, old_str=old, new_str=new)

    def finish(self):
        return Call("submit", {})


class OpenDev(Toolbox):
    def shell(self, command):
        return Call("run_command", {"command": command})

    def read(self, path):
        return Call("read_file", {"file_path": self.at(path)})

    def edit(self, path, old, new):
        return Call("edit_file", {"file_path": self.at(path), "old_content": old, "new_content": new})

    def finish(self):
        return Call("task_complete", {"summary": "That is all.", "status": "success"})


class OpenHands(Toolbox):
    def shell(self, command):
        return Call("terminal", {"command": command, "security_risk": "LOW"})

    def start(self, command):
        return Call("terminal", {"command": command, "security_risk": "LOW", "timeout": 1})

    def _editor(self, command, path, **more):
        return Call(
            "file_editor", {"command": command, "path": self.at(path), "security_risk": "LOW", **more}
        )

    def read(self, path):
        return self._editor("view", path)

    def edit(self, path, old, new):
        return self._editor("str_replace", path, old_str=old, new_str=new)

    def write(self, path, content):
        return self._editor("create", path, file_text=content)

    def delegate(self, prompt):
        return Call("task", {"prompt": prompt, "description": "Read calc.py", "security_risk": "LOW"})

    def finish(self):
        return Call("finish", {"message": "All done."})

    report = finish


class Aider(Toolbox):
    """aider has no tools. It goes on only while its test fails after an edit, so each reply has to edit."""

    def replies(self, steps):
        *replies, last = super().replies(steps)
        again = self.write("tries.txt", "again\n")
        attempts = [replace(reply, text=reply.text + again) for reply in replies]
        if len(attempts) == 1:  # a follow-up, after which the test may be passing
            return attempts
        if any(name == "edit" for step in steps for name, *_ in step.actions):
            last = Reply(last.text + self._block("calc.py", "    return a - b", "    return a + b"))
        return [*attempts[:3], last]  # it tries four times at most

    def _block(self, path, old, new):
        old = old and f"{old}\n"
        return f"\n\n{path}\n```\n<<<<<<< SEARCH\n{old}=======\n{new}\n>>>>>>> REPLACE\n```\n"

    def shell(self, command):
        return f"\n\n```bash\n{command}\n```\n"

    def edit(self, path, old, new):
        return TEXT_ONLY

    def write(self, path, content):
        return self._block(path, "", content.rstrip("\n"))

    def unknown(self):
        return self._block("calc.py", "no such line", "nor this")

    def aside(self, body):
        return Reply("fix: make add() add ✓") if body["model"] == "gpt-4o-mini" else None


class Opencode(Toolbox):
    def shell(self, command):
        return Call("bash", {"command": command})

    def read(self, path):
        return Call("read", {"filePath": self.at(path)})

    def edit(self, path, old, new):
        return Call("edit", {"filePath": self.at(path), "oldString": old, "newString": new})

    def write(self, path, content):
        return Call("write", {"filePath": self.at(path), "content": content})

    def delegate(self, prompt):
        return Call("task", {"description": "Read calc.py", "prompt": prompt, "subagent_type": "general"})


class Cline(Toolbox):
    def shell(self, command):
        return Call("run_commands", {"commands": [command]})

    def read(self, path):
        return Call("read_files", {"files": [{"path": self.at(path)}]})

    def edit(self, path, old, new):
        return Call("editor", {"path": self.at(path), "old_text": old, "new_text": new})

    def write(self, path, content):
        return Call("editor", {"path": self.at(path), "new_text": content})

    def finish(self):
        return Call("submit_and_exit", {"summary": "The work on calc.py is finished.", "verified": True})


class ClineActing(Cline):
    """Outside its unsupervised mode, cline ends on plain text and can start sub-agents."""

    def delegate(self, prompt):
        return Call("spawn_agent", {"systemPrompt": "You read files.", "task": prompt})

    def finish(self):
        return TEXT_ONLY


class Codex(Toolbox):
    def shell(self, command, **more):
        return Call("exec_command", {"cmd": command, **more})

    def start(self, command):
        return self.shell(command, yield_time_ms=250)

    def patch(self, body):
        return Call("apply_patch", f"*** Begin Patch\n{body}*** End Patch\n")

    def edit(self, path, old, new):
        return self.patch(f"*** Update File: {path}\n@@\n-    {old}\n+    {new}\n")

    def write(self, path, content):
        return self.patch(f"*** Add File: {path}\n" + "".join(f"+{line}\n" for line in content.splitlines()))

    def aside(self, body):
        last = json.dumps(body["input"][-1:])
        if "single-line task title" in last:
            return Reply('{"title": "Fix the test"}')
        if '"compaction_trigger"' in last:
            return Reply(compaction="c3VtbWFyeQ==")
        is_compaction = "CONTEXT CHECKPOINT COMPACTION" in last
        return Reply("The test of calc.py was run, and failed.") if is_compaction else None


class CodexScripting(Codex):
    """With its default model, Codex's tools are called from JavaScript."""

    def shell(self, command, **more):
        fields = ", ".join(f"{name}: {json.dumps(value)}" for name, value in {"cmd": command, **more}.items())
        return Call("exec", f"const r = await tools.exec_command({{{fields}}}); text(r.output);")

    def patch(self, body):
        return Call("exec", f"text(await tools.apply_patch({json.dumps(super().patch(body).text)}));")

    def delegate(self, prompt):
        spawn = Call("spawn_agent", {"task_name": "helper", "message": prompt}, "collaboration")
        return [spawn, Call("wait_agent", {"timeout_ms": 120_000}, "collaboration")]


class ClaudeCode(Toolbox):
    def shell(self, command):
        return Call("Bash", {"command": command, "description": "Run a command"})

    def start(self, command):
        return Call("Bash", {"command": command, "description": "Start it", "run_in_background": True})

    def read(self, path):
        return Call("Read", {"file_path": self.at(path)})

    def edit(self, path, old, new):
        return Call("Edit", {"file_path": self.at(path), "old_string": old, "new_string": new})

    def write(self, path, content):
        return Call("Write", {"file_path": self.at(path), "content": content})

    def delegate(self, prompt):
        task = {"description": "Read calc.py", "prompt": prompt, "subagent_type": "general-purpose"}
        return Call("Agent", task | {"run_in_background": False})

    def aside(self, body):
        if "detailed summary of the conversation" in json.dumps(body["messages"][-2:]):
            return Reply(
                "<analysis>Little was done.</analysis>\n<summary>The test of calc.py fails.</summary>"
            )
        if "<severity>N</severity>" in json.dumps(body["messages"][-1:]):
            return Reply("<severity>0</severity>")
        if "SUGGESTION MODE" in json.dumps(body["messages"][-2:]):
            return Reply("run the tests")
        return super().aside(body)


class GeminiCli(Toolbox):
    def shell(self, command):
        return Call("run_shell_command", {"command": command})

    def start(self, command):
        return Call("run_shell_command", {"command": command, "is_background": True})

    def read(self, path):
        return Call("read_file", {"file_path": self.at(path)})

    def edit(self, path, old, new):
        change = {"instruction": "Make it add.", "old_string": old, "new_string": new}
        return Call("replace", {"file_path": self.at(path), **change})

    def write(self, path, content):
        return Call("write_file", {"file_path": self.at(path), "content": content})

    def delegate(self, prompt):
        return Call("invoke_agent", {"agent_name": "generalist", "prompt": prompt})

    def report(self):
        return Call("complete_task", {"result": {"response": "It subtracts."}})

    def aside(self, body):
        if body.get("generationConfig", {}).get("responseMimeType") == "application/json":
            routing = {"reasoning": "simple", "model_choice": "flash", "complexity_reasoning": "simple"}
            return Reply(json.dumps(routing | {"complexity_score": 10, "noChangesRequired": False}))
        return (
            None
            if any(tool.get("functionDeclarations") for tool in body.get("tools", []))
            else super().aside({})
        )
