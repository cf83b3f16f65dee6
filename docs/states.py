"""Draws the diagrams of states.md from the code: python -m docs.states"""

from pathlib import Path

from dicomnode.ledger.transitions import MOVES
from docs.generated import with_blocks


def _diagram(moves):
    arrows = [f"    {old or '[*]'} --> {new}: {cause}" for (old, new), cause in moves.items()]
    return "\n".join(["```mermaid", "stateDiagram-v2", *arrows, "```"])


BLOCKS = {table.__name__.lower(): _diagram(moves) for table, moves in MOVES.items()}

if __name__ == "__main__":
    path = Path(__file__).with_suffix(".md")
    path.write_text(with_blocks(path.read_text(), BLOCKS))
