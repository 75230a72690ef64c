"""All that a program can be written against: names, signatures, commands, chapters and extras."""

import dataclasses
import importlib
import inspect
import tomllib

from tools import cells
from tools.__main__ import _HANDED_ON, _parser
from tools.checks import STEPS
from tools.project import Project

MODULES = ["", ".nets", ".predict", ".sklearn", ".theory", ".data", ".display"]


def describe():
    project = Project()
    settings = tomllib.loads((project.root / "pyproject.toml").read_text("utf-8"))
    names, signatures = [], {}
    for module in (importlib.import_module(f"ntk_utils{name}") for name in MODULES):
        for name in module.__all__:
            for path, member in _members(f"{module.__name__}.{name}", getattr(module, name)):
                names.append(path)
                is_error = inspect.isclass(member) and issubclass(member, BaseException)
                if callable(member) and not is_error:
                    signatures[path] = parameters(member)
    for command, parser in _parser()._subparsers._group_actions[0].choices.items():
        for action in parser._actions:
            names += [f"run.py {command} {flag}" for flag in action.option_strings or [action.dest]]
    names += [f"run.py {command}" for command in _HANDED_ON]
    names += [f"run.py test {step}" for step in STEPS]
    names += [f"extra {extra}" for extra in settings["project"]["optional-dependencies"]]
    for path in project.chapters():
        defaults = cells.default_parameters(cells.read(path), path.stem)
        names += [f"{path.stem} -p {key} {type(value).__name__}" for key, value in defaults.items()]
    return sorted(names), signatures


def _members(path, thing):
    yield path, thing
    if not inspect.isclass(thing):
        return
    ours = [base for base in thing.__mro__ if base.__module__.startswith("ntk_utils")]
    fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else []
    for name in {*(name for base in ours for name in vars(base)), *(f.name for f in fields)}:
        # scikit-learn generates the set_*_request methods, differently in each version.
        if name == "__call__" or not (name.startswith("_") or name.endswith("_request")):
            yield f"{path}.{name}", getattr(thing, name, None)
    for base in thing.__mro__[1:]:
        if not base.__module__.startswith("sklearn") and not base.__name__.startswith("_"):
            yield f"{path} is a {base.__name__}", None


def parameters(function):
    """Each parameter's kind, its position if it has one, and its default."""
    described = {}
    for position, item in enumerate(inspect.signature(function).parameters.values()):
        place = f" {position}" if item.kind <= item.POSITIONAL_OR_KEYWORD else ""
        default = "required" if item.default is item.empty else f"default {item.default!r}"
        described[item.name] = f"{item.kind.description}{place}, {default}"
    return described
