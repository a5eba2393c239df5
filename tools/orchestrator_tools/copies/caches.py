"""The copies' compile caches: their own, filled from the server's so that no kernel is compiled again.

They cannot share the server's. A copy that is killed may leave a lock, for which its next start would wait.
"""

import posixpath
import shlex

from orchestrator_tools.values.launch import Launch

MOST_MIB = 4096  # of one cache. A larger one holds more than kernels.
# Each variable, and where the cache lies without it. The first that exists is taken.
_USUAL = {
    "VLLM_CACHE_ROOT": ["{cache}/vllm"],
    "SGLANG_CACHE_DIR": [],  # it holds the others, and may hold weights
    "SGLANG_DG_CACHE_DIR": ["{sglang}/deep_gemm", "{cache}/deep_gemm"],
    "TRITON_CACHE_DIR": ["{sglang}/triton", "{home}/.triton/cache"],
    "TORCHINDUCTOR_CACHE_DIR": ["{sglang}/inductor", "/tmp/torchinductor_{user}"],
    "TORCH_EXTENSIONS_DIR": [],  # these two are built again once their path changes
    "FLASHINFER_WORKSPACE_BASE": [],
}
_FILL = f"""
umask 077
fill() {{
    ours=$1; shift
    for theirs; do
        [ -d "$theirs" ] && [ -O "$theirs" ] || continue
        size=$(du -skL "$theirs" | cut -f 1) free=$(df -Pk "${{ours%/*}}" | awk 'END {{print $4}}')
        [ "$size" -lt {MOST_MIB << 10} ] && [ $((2 * size)) -lt "$free" ] || return
        cp -RL "$theirs" "$ours" || rm -rf "$ours"
        find "$ours" -type f \\( -name lock -o -name '*.lock' \\) -exec rm -f {{}} +
        return
    done
}}
"""


def variables(folder: str) -> dict[str, str]:
    return {name: f"{folder}/{name.lower()}" for name in _USUAL}


def filling(launch: Launch, user: str, folder: str) -> str:
    """A script for the server's user. A cache that cannot be copied stays empty."""
    env = launch.env or {}
    home = env.get("HOME", "")
    cache = env.get("XDG_CACHE_HOME", f"{home}/.cache")
    sglang = env.get("SGLANG_CACHE_DIR", f"{home}/.cache/sglang")
    lines = [_FILL]
    for name, ours in variables(folder).items():
        usual = [path.format(home=home, cache=cache, sglang=sglang, user=user) for path in _USUAL[name]]
        theirs = [env[name]] if usual and env.get(name) else usual
        lines.append(
            shlex.join(["fill", ours, *(posixpath.join(launch.cwd or "/", each) for each in theirs)])
        )
    return "\n".join([*lines, "true"])


def removal(folder: str) -> str:
    """The login may not be allowed to delete what the server's user wrote."""
    return shlex.join(["rm", "-rf", *variables(folder).values()])
