"""The parts of a page that are written from the code."""

import re


def with_blocks(page, blocks):
    return re.sub(
        r"(<!-- (\w+) -->\n).*?(<!-- end -->)", lambda at: f"{at[1]}{blocks[at[2]]}\n{at[3]}", page, flags=re.S
    )
