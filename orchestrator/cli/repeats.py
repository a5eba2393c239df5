"""Refuses an option that is given twice. The parser would keep the last value, and say nothing."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand, TyperOption

from orchestrator_tools.errors import UserError


class EachOptionOnce(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["typed"], _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter([] if ctx.resilient_parsing else given).items():  # not at a Tab
            if times > 1 and isinstance(option, TyperOption) and _keeps_one_value(option):
                name = " or ".join([option.opts[0], *option.secondary_opts])
                raise UserError(
                    f"{name} is given {times} times, and it takes one value. "
                    "Give it once, and run the command again for each other value."
                )
        return super().parse_args(ctx, args)


def _keeps_one_value(option: TyperOption) -> bool:
    """A plain flag, such as --yes, loses nothing by being repeated. One with an opposite can."""
    if option.is_flag:
        return bool(option.secondary_opts)
    return not option.multiple
