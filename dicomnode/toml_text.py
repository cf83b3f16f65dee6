"""Editing a TOML file's text section by section. Every line that an edit does not concern stays as it is."""

import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import tomlkit

_COMMENTED_KEY = re.compile(r"\s*#\s*\w+\s*=")


@dataclass(eq=False)
class Section:
    """From a header to the next. A statement is a key with its value, a comment or an empty line."""

    header: str = ""
    statements: list[str] = field(default_factory=list)
    heading: list[str] = field(default_factory=list)  # the comments directly above the header

    @property
    def values(self) -> dict[str, Any]:
        return tomllib.loads("".join(self.statements))

    def set(self, key: str, value: Any) -> None:
        """None removes the key. A changed value keeps the comment on its line."""
        places = {name: index for index, each in enumerate(self.statements) for name in tomllib.loads(each)}
        if value is None:
            self.statements = [each for each in self.statements if key not in tomllib.loads(each)]
        elif key in places:
            statement = tomlkit.parse(self.statements[places[key]])
            statement[key] = value
            self.statements[places[key]] = tomlkit.dumps(statement)
        else:
            line = f"{tomlkit.key(key).as_string()} = {tomlkit.item(value).as_string()}\n"
            self.statements.insert(max(places.values(), default=-1) + 1, line)


class TomlText:
    """Of a text that is valid TOML."""

    def __init__(self, text: str) -> None:
        self.top = Section()
        self._sections, statement = [self.top], ""
        for line in text.removesuffix("\n").split("\n"):
            statement += f"{line}\n"
            with suppress(tomllib.TOMLDecodeError):  # a value may take several lines
                tomllib.loads(statement)
                self._take(statement)
                statement = ""

    def __str__(self) -> str:
        return "".join(line for each in self._sections for line in (*each.heading, each.header, *each.statements))

    def sections(self, header: str) -> list[Section]:
        return [each for each in self._sections if tomllib.loads(each.header) == tomllib.loads(header)]

    def section(self, header: str) -> Section:
        """It is added if the text lacks it."""
        return next(iter(self.sections(header)), None) or self.add(header)

    def add(self, header: str) -> Section:
        self._sections.append(section := Section(f"{header}\n", heading=[] if str(self).endswith("\n\n") else ["\n"]))
        return section

    def remove(self, section: Section) -> None:
        """Its own comments go with it. Those that explain keys, and those below its last key, stay."""
        keys = [index for index, each in enumerate(section.statements) if tomllib.loads(each)]
        end = max(keys, default=-1) + 1
        kept = [*filter(_COMMENTED_KEY.match, section.statements[:end]), *section.statements[end:]]
        index = self._sections.index(section)
        self._sections[index - 1].statements += kept if "".join(kept).strip() else []
        del self._sections[index]

    def _take(self, statement: str) -> None:
        statements = self._sections[-1].statements
        if not statement.lstrip().startswith("["):
            statements.append(statement)
            return
        self._sections.append(section := Section(statement))
        while statements and statements[-1].lstrip().startswith("#") and not _COMMENTED_KEY.match(statements[-1]):
            section.heading.insert(0, statements.pop())
        if len(self._sections) == 2 and not statements:  # at the very top, they speak of the whole file
            self.top.statements, section.heading = section.heading, []
