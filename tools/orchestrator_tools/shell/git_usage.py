"""The read-only uses of git."""

from orchestrator_tools.shell.options import Usage

_DIFF = """-p -u -s -w -b -R -z -a -W -U? -M? -C? -S= -G= --patch --no-patch --stat --numstat --shortstat
    --summary --name-only --name-status --raw --unified --color --no-color --word-diff --diff-filter=
    --cached --staged --check --quiet --exit-code --no-index --no-ext-diff --no-textconv --no-renames
    --ignore-all-space --ignore-space-change --function-context --merge-base --relative --dirstat"""
_HISTORY = Usage(
    f"""{_DIFF} -# -n= -L= -i -E -g --max-count= --skip= --oneline --format --pretty --graph --all
    --decorate --no-decorate --abbrev --abbrev-commit --date= --since= --until= --after= --before= --author=
    --grep= --follow --reverse --first-parent --merges --no-merges --branches --tags --remotes --count
    --left-right --ancestry-path --topo-order --date-order --parents --walk-reflogs --not --cherry-pick
    --no-walk --full-history --committer= --all-match --invert-grep --relative-date"""
)
_FILTERS = "--contains --no-contains --merged --no-merged --points-at"
_LISTING = f"{_FILTERS} --sort= --format= --color --no-color"

GIT = Usage(
    "-C= -P --no-pager --no-optional-locks --version",
    clusters=False,
    subcommands={
        **dict.fromkeys(("log", "show", "diff", "shortlog", "rev-list"), _HISTORY),
        "diff-tree": Usage(f"{_DIFF} -r --no-commit-id --root"),
        "name-rev": Usage("--name-only --tags"),
        "cherry": Usage("-v"),
        "show-branch": Usage("-a -r --all"),
        "count-objects": Usage("-v -H"),
        "check-ignore": Usage("-v"),
        "symbolic-ref": Usage("-q --short", max_operands=1),
        "": Usage(),
        "version": Usage(),
        "status": Usage(
            "-s -b -v -z -u? --short --branch --porcelain --untracked-files --ignored --show-stash"
        ),
        "blame": Usage("-L= -w -s -e -l -p --porcelain --line-porcelain --date="),
        "grep": Usage(
            """-n -i -l -L -c -w -v -E -F -P -I -h -H -o -p -W -e= -A= -B= -C= --line-number --ignore-case
            --cached --untracked --count --name-only --color"""
        ),
        "rev-parse": Usage(
            "-q --short --abbrev-ref --verify --show-toplevel --git-dir --is-inside-work-tree --show-prefix"
        ),
        "describe": Usage("--tags --always --long --all --dirty --abbrev --contains --exact-match"),
        "ls-files": Usage(
            "-m -o -d -s -c -z --modified --others --deleted --exclude-standard --error-unmatch"
        ),
        "ls-tree": Usage("-r -l -d -t --name-only"),
        "cat-file": Usage("-p -t -s -e"),
        "merge-base": Usage("--is-ancestor --all"),
        "show-ref": Usage("--heads --tags"),
        "for-each-ref": Usage(f"{_LISTING} --count="),
        "branch": Usage(
            f"{_LISTING} -a -r -v --all --remotes --verbose --list --show-current",
            operands_need=f"{_FILTERS} --list",
        ),
        "tag": Usage(f"{_LISTING} -l -n? --list", operands_need=f"{_FILTERS} -l --list"),
        "remote": Usage("-v --verbose", subcommands={"": Usage(), "get-url": Usage()}),
        "config": Usage(
            "-l --list --get --get-all --get-regexp --global --local --show-origin",
            needs="-l --list --get --get-all --get-regexp",
            max_operands=1,
        ),
        "reflog": Usage("-# -n= --date= --oneline --all", subcommands={"": Usage(), "show": _HISTORY}),
        "stash": Usage(subcommands={"list": _HISTORY, "show": _HISTORY}),
        "worktree": Usage(subcommands={"list": Usage("--porcelain")}),
        "submodule": Usage(subcommands={"status": Usage("--recursive")}),
    },
)
