"""The code of our own debug print, and how to find it again."""

import ast
import hashlib
from dataclasses import dataclass
from string import Template

from orchestrator_tools.pysource.source import blocks, span, statements
from orchestrator_tools.pysource.vocabulary import OWN_PREFIX

# This runs inside someone's function, on Python 3.8 or later. It takes even builtins by import, since
# that function may use their names for something else. torch.compile traces it, so up to the test for
# that it holds only what the tracer can follow.
_BLOCK = Template(r"""def $name(tag, armed_by, gate, ranks, getters):
    # A once-only debug print, added by orchestrator. debug_print_cleanup removes it.
    import builtins as b, sys
    try:
        torch = sys.modules["torch"] if "torch" in sys.modules else None
        if b.hasattr(torch, "compiler") and b.hasattr(torch.compiler, "is_compiling"):
            if torch.compiler.is_compiling():
                return
        import json, os, re
        fired = "${name}_%d" % os.getpid()
        if fired in sys.__dict__ or (gate and os.environ.get(gate, "") in ("", "0")):
            return
        if armed_by and not os.path.exists(armed_by):
            return
        if torch and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
            return
        if sys.__dict__.setdefault(fired, getters) is not getters:
            return
        sys.__dict__[fired] = None
        def plain(value, depth=0):
            if b.getattr(value, "shape", None) == ():
                value = value.item()
            if b.isinstance(value, (b.list, b.tuple)) and b.len(value) <= 32 and depth < 2:
                return [plain(each, depth + 1) for each in value]
            if value is None or (b.isinstance(value, (b.int, b.float)) and b.abs(value) < 1e300):
                return value
            text = value if b.isinstance(value, b.str) else b.repr(value)
            return text if b.len(text) <= 200 else text[:200] + "..."
        def attempt(getter):
            try:
                return plain(getter())
            except (b.Exception, b.SystemExit) as error:
                return plain("<error: %r>" % (error,))
        def titled():
            with b.open("/proc/self/cmdline", "rb") as title:
                return b.int(re.search(rb"::\S*?(?:TP|tp|rank)_?(\d+)", title.read())[1])
        ranks = [lambda: torch.distributed.get_rank(), *ranks, lambda: b.int(os.environ["RANK"]), titled]
        rank = b.next((each for each in b.map(attempt, ranks) if b.type(each) is b.int), None)
        values = {text: attempt(getter) for text, getter in getters.items()}
        sys.stdout.write("%s %s\n" % (tag, json.dumps({"rank": rank, "pid": os.getpid(), "values": values})))
        sys.stdout.flush()
    except b.Exception:
        pass
$name($tag, $armed_by, $gate, [lambda: self.tp_rank, lambda: tp_rank], {
$getters
})
del $name
""")


@dataclass(frozen=True)
class OwnPrint:
    tag: str
    parts: list[ast.stmt]

    @property
    def lines(self) -> range:
        return range(self.parts[0].lineno, span(self.parts[-1]).stop)


def render(place: str, tag: str, expressions: dict[str, str], armed_by: str | None, env: str | None) -> str:
    """`expressions` maps each label to its code. `place` tells this print from others in the process."""
    digest = hashlib.sha256(ascii((place, tag, expressions, armed_by, env)).encode()).hexdigest()[:8]
    getters = "\n".join(f"    {label!a}: lambda: ({code})," for label, code in expressions.items())
    return _BLOCK.substitute(
        name=OWN_PREFIX + digest, tag=ascii(tag), armed_by=ascii(armed_by), gate=ascii(env), getters=getters
    )


def own_prints(node: ast.AST) -> list[OwnPrint]:
    found = []
    for block in (block for each in (node, *statements(node)) for block in blocks(each)):
        for index in range(len(block)):
            match block[index : index + 3]:
                case [
                    ast.FunctionDef(name=name),
                    ast.Expr(ast.Call(ast.Name(called), [ast.Constant(str(tag)), *_])),
                    ast.Delete([ast.Name(deleted)]),
                ] as parts if name.startswith(OWN_PREFIX) and name == called == deleted:
                    found.append(OwnPrint(tag, list(parts)))
    return found
