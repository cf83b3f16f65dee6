"""The ledger's terms in the console's words."""

import re
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from dicomnode.kinds import KIND_NAMES

_KIND = re.compile(rf"(?<![\w./-])({'|'.join(KIND_NAMES)})(?![\w/-])")
_UID = re.compile(r" [012]\.[\d.]{20,}")
_IMAGE = re.compile(r"\bimage (\d+)(, (object|[^,:]*(?=,|$)))?")
_LISTED = ("sent", "sent again", "analysed", "received", "committed to", "did not commit to")  # one line for a run


@dataclass(frozen=True)
class Moment:
    at: float
    sentence: str
    particulars: str  # as the ledger has them, with their UIDs


def person(name: str) -> str:
    spellings = (each.strip("^").replace("^", ", ", 1).replace("^", " ") for each in name.split("="))
    return " / ".join(filter(None, spellings))


def with_kind_names(text: str) -> str:
    return _KIND.sub(lambda kind: KIND_NAMES[kind[0]], text)  # type: ignore[index]


def timeline(study: dict[str, Any]) -> list[Moment]:
    """Events of one kind within a minute are told as one, with views and results by their names."""
    names = {str(image["id"]): image["name"] for image in study["images"]}

    def plain(detail: str) -> str:
        def name(image: re.Match[str]) -> str:
            rest = image[2] if image[2] and image[2].startswith(", attempt") else ""
            return names.get(image[1], "an image") + rest

        return with_kind_names(_UID.sub("", _IMAGE.sub(name, detail)))

    runs: list[list[dict[str, Any]]] = []
    for event in study["timeline"]:
        alike = (run for run in reversed(runs[-3:]) if _continues(run[0], event))
        if run := next(alike, None):
            run.append(event)
        else:
            runs.append([event])
    moments = []
    for run in runs:
        things = [(thing, len(list(same))) for thing, same in groupby(plain(event["detail"]) for event in run)]
        told = ", ".join(f"{thing} ({count})" if count > 1 else thing for thing, count in things)
        actor = "The node" if run[0]["actor"] == "node" else run[0]["actor"]
        particulars = "\n".join(event["detail"] for event in run)
        moments.append(Moment(run[0]["at"], f"{actor} {run[0]['action']} {told}".strip(" .") + ".", particulars))
    return moments


def _continues(first: dict[str, Any], event: dict[str, Any]) -> bool:
    is_alike = (first["actor"], first["action"]) == (event["actor"], event["action"])
    is_repeat = first["detail"] == event["detail"] and first["action"] == "did not take"
    return is_alike and (event["action"] in _LISTED or is_repeat) and event["at"] - first["at"] < 60
