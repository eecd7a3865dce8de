"""Write docs/reference/api.md from the docstrings of `crankscope`: ``python -m docs.make_api``."""

import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from docstring_parser import DocstringParam, DocstringReturns, numpydoc

import crankscope

PAGE = Path(__file__).parent / "reference" / "api.md"
INTRODUCTION = """# API reference

These are the names of `import crankscope as cs`; [Python](python.md) introduces them. This page is generated from the
docstrings by `python -m docs.make_api`.
"""


def documented_names() -> dict[str, Any]:
    """The functions and classes of `crankscope`. Constants have no docstrings."""
    return {name: value for name in crankscope.__all__ if callable(value := getattr(crankscope, name))}


def parameters(value: Any) -> list[inspect.Parameter]:
    """The arguments that a user can pass to a function, method or class."""
    listed = inspect.signature(value).parameters.values()
    return [parameter for parameter in listed if parameter.name != "self" and parameter.name[0] != "_"]


def members(cls: type) -> Iterator[tuple[str, Any]]:
    """A class's own public methods and properties that have a docstring."""
    for name, member in vars(cls).items():
        is_code = inspect.isfunction(member) or isinstance(member, property | cached_property)
        if is_code and name[0] != "_" and member.__doc__:
            yield name, member


def signature(function: Any) -> str:
    """The argument list without annotations. A default that is not a plain value is shown as ``...``."""
    shown = []
    for parameter in parameters(function):
        default = parameter.default
        if default is not parameter.empty and not isinstance(default, str | float | int | tuple | None):
            default = ...
        shown.append(parameter.replace(annotation=parameter.empty, default=default))
    return str(inspect.Signature(shown)).replace("Ellipsis", "...")


def one_line(text: str | None) -> str:
    return " ".join((text or "").replace("``", "`").split())


def fields(docstring: str) -> Iterator[str]:
    """A list item for each parameter, attribute and result."""
    for item in numpydoc.parse(docstring).meta:
        if isinstance(item, DocstringParam | DocstringReturns):
            name = f"`{item.arg_name}`" if isinstance(item, DocstringParam) else "Returns"
            kind = f" ({one_line(item.type_name)})" if item.type_name else ""
            yield f"- {name}{kind}: {one_line(item.description)}".removesuffix(": ")


def member_lines(name: str, member: Any) -> Iterator[str]:
    """A list item for a method or property, with its parameters nested in it."""
    docstring = inspect.cleandoc(member.__doc__)
    summary = one_line(docstring.split("\n\n")[0])
    yield f"- `.{name}{signature(member) if inspect.isfunction(member) else ''}`: {summary}"
    yield from (f"  {field}" for field in fields(docstring))


def entry(name: str, value: Any) -> Iterator[str]:
    """The paragraphs that describe one function or class."""
    docstring = inspect.getdoc(value) or ""
    description, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.M)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    yield f"## {name}"
    if not inspect.isclass(value):
        yield f"`cs.{name}{signature(value)}`"
    yield description.strip()
    yield "\n".join(fields(docstring))
    if inspect.isclass(value):
        yield "\n".join(line for key, member in members(value) for line in member_lines(key, member))
    yield sections.get("Notes", "").strip()
    if "Examples" in sections:
        yield f"```pycon\n{sections['Examples'].strip()}\n```"


def render() -> str:
    names = documented_names()
    index = " · ".join(f"[{name}](#{name.lower()})" for name in names)
    paragraphs = [paragraph for name, value in names.items() for paragraph in entry(name, value) if paragraph]
    return "\n".join([INTRODUCTION, "\n\n".join([index, *paragraphs])]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
