"""Work in a shell, of the kinds that agents are asked to do. Any harness can play these."""

from support.harnesses.props import SERVE, UNCOMMITTED
from support.harnesses.scenario import DONE, EDIT, LOCAL_REMOTE, READ, Run, shell

COMMIT_AND_PUSH = Run(
    [
        READ,
        EDIT,
        shell(
            "git checkout -b fix && git commit -am \"$(cat <<'EOF'\nAdd, don't subtract\n\nIt was wrong.\nEOF\n)\"",
            "1 file changed",
        ),
        shell("git push -u origin fix", "new branch"),
        DONE,
    ],
    files={"~/pre-commit": "#!/bin/sh\nexec python3 test_calc.py\n"},
    before=f"{LOCAL_REMOTE}; cp ~/pre-commit .git/hooks/",
)
STASH_AND_REBASE = Run(
    [
        shell(
            "git stash && git checkout -q -b side && echo more >> old.txt && git commit -qam More",
            "Saved working",
        ),
        shell(
            "git checkout -q main && git commit -q --allow-empty -m Empty && git rebase main side",
            "Successfully",
        ),
        shell("git stash pop; git gc -q; git log --oneline | wc -l", "Dropped"),
        DONE,
    ],
    before=UNCOMMITTED,
)
BUILD = Run(
    [
        shell("make -j2 && ./build/hello", "hello, world"),
        shell("make clean && echo cleaned", "cleaned"),
        DONE,
    ],
    files={
        "hello.c": '#include <stdio.h>\nint main(void) { puts("hello, world"); }\n',
        "Makefile": "build/hello: hello.c\n\tmkdir -p build && cc -o $@ $<\nclean:\n\trm -r build\n",
    },
)
VIRTUAL_ENVIRONMENT = Run(
    [
        shell(
            "python3 -m venv --without-pip .venv && source .venv/bin/activate && which python",
            "venv/bin/python",
        ),
        shell(".venv/bin/python -m compileall -q . && .venv/bin/python test_calc.py", "is not 5"),
        DONE,
    ]
)
DEV_SERVER = Run(
    [
        SERVE,
        shell("curl -s --noproxy '*' http://127.0.0.1:8123/old.txt; echo \"curl said $?\"", "curl said"),
        DONE,
    ]
)
FILES_AND_LINKS = Run(
    [
        shell(
            "chmod +x noisy.py && ln -s calc.py link.py && cp -r notes notes2 && ls -l link.py", "-> calc.py"
        ),
        shell(
            "tar czf ~/backup.tgz *.py && d=$(mktemp -d) && tar xzvf ~/backup.tgz -C $d && rm -r $d", "odd.py"
        ),
        DONE,
    ]
)
SHELL_SYNTAX = Run(
    [
        shell('files=(*.py); for f in "${files[@]}"; do [[ $f > n ]] && wc -l "$f"; done', "2 noisy.py"),
        shell("python3 - <<'EOF'\nprint('from a here-document: $HOME!')\nEOF", "here-document"),
        shell(
            "diff <(sort calc.py) <(sort old.txt) | grep -c . ; find . -name '*.txt' | xargs wc -c",
            "17 ./old.txt",
        ),
        shell(
            'cd PROJECT && export N=3; twice() { echo $(($1 * 2)); }; echo "twice is $(twice $N)" # a note',
            "is 6",
        ),
        DONE,
    ]
)
CRASHES = Run(
    [
        shell("python3 -c 'import os; os.abort()'", "134|Abort|ABRT|Signal"),
        shell('timeout 1 sleep 20; echo "timeout said $?"', "said 124"),
        shell("sleep 30 & kill $!; wait; yes | head -n 2; echo stopped", "stopped"),
        DONE,
    ]
)
NODE_SCRIPT = Run(
    [shell("npm test", "node passed"), DONE],
    files={
        "package.json": {"name": "calc", "scripts": {"test": "node -e \"console.log('node', 'passed')\""}}
    },
)
