"""Makes absent compiled packages importable. A name that nobody wrote a stand-in for raises when called."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


class StandIn(ModuleType):
    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)

        def missing(*_, **__):
            raise NotImplementedError(f"{self.__name__}.{name} has no stand-in")

        return type(name, (), {}) if name[0].isupper() else missing


class Finder:
    def __init__(self, is_absent, fill):
        self.is_absent, self.fill = is_absent, fill

    def find_spec(self, name, path=None, target=None):
        return ModuleSpec(name, self, is_package=True) if self.is_absent(name) else None

    def create_module(self, spec):
        return StandIn(spec.name)

    def exec_module(self, module):
        self.fill(module)


def stand_in(is_absent, fill):
    """`fill` gives each such module what was written for it."""
    sys.meta_path.insert(0, Finder(is_absent, fill))
