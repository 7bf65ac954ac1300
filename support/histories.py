"""A seeded history of a repository, in which it is known who typed each line.

Files consist of functions, and no line occurs twice in one function. So a line is known by its text and its
function, wherever git has put it, although many lines are common to all and a person retypes agents' lines.
"""

import base64
import itertools
import random
import shlex
from collections import Counter

from support.blamed import COMMIT, MEANWHILE, Project

_COMMON = ("    pass", "    }", "    else:", "    return None", "    total = 0", "    log(total)")
_ANYWHERE, _TOP, _BOTTOM = (0, 1), (0, 0.3), (0.7, 1)  # branches keep apart, so that they do not conflict
WAYS = ("commit", "amend", "rebase", "squash", "cherry_pick", "rename", "merge", "leave")


class History:
    def __init__(self, folder, seed, files=4, size=12):
        self._random, self._numbers, self._size = random.Random(seed), itertools.count(), size
        self.owners = {}  # by function and text: a run's name, or None for the person
        self.paths = [f"part_{number}.py" for number in range(files)]
        folder.mkdir()
        for path in self.paths:
            (folder / path).write_text(_text([self._function(None) for _ in range(20)]))
        self.project = Project(folder)

    def play(self, rounds):
        for way in itertools.islice(itertools.cycle(WAYS), rounds):
            getattr(self, f"_{way}")()
        return self

    def score(self):
        """How many lines were the person's and the agents', and the lines for which blame is wrong."""
        counts, wrong = Counter(), []
        for path in self.paths:
            function = None
            for line in self.project.lines(path):
                function = line.text if line.text.startswith("def ") else function
                owner, said = self.owners[function, line.text], self.project.name_of(line.run)
                counts["agents" if owner else "person"] += 1
                wrong += [(path, line.number, line.text, owner, said)] if owner != said else []
        return counts, wrong

    def _commit(self, region=_ANYWHERE):
        self._work(region)
        self.project.person(COMMIT)

    def _leave(self):
        self._work(_ANYWHERE)

    def _amend(self):
        self._commit()
        self._work(_ANYWHERE)
        self.project.person("git add -A; git commit -q --amend -m again")

    def _branches(self):
        self.project.person(f"{COMMIT} --allow-empty; git checkout -qB side")
        self._commit(_TOP)
        self._type(_TOP)
        self.project.person(f"{COMMIT} --allow-empty; git checkout -q main")
        self._commit(_BOTTOM)

    def _rebase(self):
        self._branches()
        self.project.person("git rebase -q main side; git checkout -q main; git merge -q side")

    def _squash(self):
        self._branches()
        self.project.person(f"git merge -q --squash side; {COMMIT}")

    def _cherry_pick(self):
        self._branches()
        self.project.person("git cherry-pick --keep-redundant-commits main..side")

    def _merge(self):
        self._branches()
        self.project.person("git merge -q side")

    def _rename(self):
        self._work(_ANYWHERE)
        at = self._random.randrange(len(self.paths))
        old, self.paths[at] = self.paths[at], f"moved_{next(self._numbers)}.py"
        move = f"{self._random.choice(['mv', 'git mv'])} {old} {self.paths[at]}"
        if self._random.random() < 0.5:
            self.project.agent(f"r{next(self._numbers)}", move)
        else:
            self.project.person(move)
        self.project.person(COMMIT)

    def _work(self, region):
        """One run, with a person's edits before it, during it and after it."""
        self._type(region)
        name, commands, meanwhile = f"r{next(self._numbers)}", [], []
        files = {path: self._read(path) for path in self.paths}
        for _ in range(5):
            path, is_interrupted = self._random.choice(self.paths), self._random.random() < 0.3
            if is_interrupted:
                self._edit(files[path], None, region)
                meanwhile.append(self._staged(path, files[path]))
            self._edit(files[path], name, region)
            commands.append(f"{MEANWHILE}; sleep 0.1; " * is_interrupted + self._writing(path, files[path]))
        self.project.agent(name, *commands, meanwhile=meanwhile)
        self._type(region)

    def _type(self, region):
        for path in self._random.sample(self.paths, 2):
            functions = self._read(path)
            self._edit(functions, None, region)
            (self.project.folder / path).write_text(_text(functions))

    def _staged(self, path, functions):
        """A command that holds no line of the text."""
        staged = self.project.folder.parent / f"staged_{next(self._numbers)}"
        staged.write_bytes(base64.b64encode(_text(functions).encode()))
        return f"base64 -d {staged} > {path}"

    def _writing(self, path, functions):
        quoted = shlex.quote(_text(functions))
        ways = [
            self._staged(path, functions),
            f"printf %s {quoted} > {path}",
            f"printf %s {quoted} > {path}.new && mv {path}.new {path}",
        ]
        return self._random.choice(ways)

    def _read(self, path):
        functions = []
        for line in (self.project.folder / path).read_text().splitlines():
            functions += [[]] if line.startswith("def ") else []
            functions[-1].append(line)
        return functions

    def _edit(self, functions, owner, region):
        low, high = (int(share * len(functions)) for share in region)
        for at in sorted(self._random.sample(range(low, high), 4), reverse=True):
            edit = self._random.choice([self._add, self._add, self._change, self._insert, self._remove])
            edit(functions, at, owner)

    def _add(self, functions, at, owner):
        functions[at:at] = [self._function(owner) for _ in range(self._random.randint(1, 3))]

    def _change(self, functions, at, owner):
        function = functions[at]
        function[self._random.randrange(1, len(function) - 1)] = self._own(function[0], self._unique(), owner)

    def _insert(self, functions, at, owner):
        function = functions[at]
        retyped = self._random.choice(self._random.choice(functions)[1:-1])
        text = self._random.choice([self._unique(), self._random.choice(_COMMON), retyped])
        if (function[0], text) not in self.owners:
            function.insert(self._random.randrange(1, len(function)), self._own(function[0], text, owner))

    def _remove(self, functions, at, owner):
        if len(functions[at]) > 4:
            del functions[at][self._random.randrange(1, len(functions[at]) - 1)]

    def _function(self, owner):
        head = f"def function_{next(self._numbers)}():"
        body = [self._unique() for _ in range(self._random.randint(1, self._size))]
        body += self._random.sample(_COMMON[:3] + _COMMON[4:], 2)
        self._random.shuffle(body)
        ending = ["    return None"] * (self._random.random() < 0.6)
        return [self._own(head, text, owner) for text in (head, *body, *ending, "")]

    def _unique(self):
        return f"    value_{next(self._numbers)} = {self._random.randrange(1000)}"

    def _own(self, function, text, owner):
        self.owners[function, text] = owner
        return text


def _text(functions):
    return "".join(f"{line}\n" for function in functions for line in function)
