"""Lets an engine import GPU and vision packages that are not installed, and that it never runs on a CPU."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


class Absent(ModuleType):
    """Has every attribute and works as a decorator. It computes nothing, and launching a kernel raises."""

    __version__ = "3.7.0"

    def __init__(self, name):
        super().__init__(name)
        self.__path__ = []

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        full = f"{self.__name__}.{name}"
        value = (
            AbsentClass(name, (), {"__init__": lambda *_, **__: None}) if name[0].isupper() else Absent(full)
        )
        setattr(self, name, value)
        return value

    def __call__(self, *args, **_):
        if self.__name__.startswith(("sgl_kernel", "triton.runtime.driver")):
            raise NotImplementedError(f"{self.__name__} has no stand-in")
        if self.__name__.endswith("constexpr"):
            return args[0]
        return args[0] if len(args) == 1 and callable(args[0]) else self

    def __or__(self, _):
        return object

    __ror__ = __or__


class AbsentClass(type):
    def __getattr__(cls, name):
        if not name.isupper():
            raise AttributeError(name)
        return name


class Finder:
    def __init__(self, packages):
        self.packages = packages

    def find_spec(self, name, path=None, target=None):
        return ModuleSpec(name, self, is_package=True) if name.partition(".")[0] in self.packages else None

    def create_module(self, spec):
        return Absent(spec.name)

    def exec_module(self, module):
        pass


def allow(*packages):
    sys.meta_path.append(Finder(packages))
