"""A hook for mkdocs, whose docstring reader does not know Sphinx's roles, such as ``:func:``."""

import re


def on_page_content(html: str, **_: object) -> str:
    return re.sub(r":(func|meth|class|attr|mod):(?=<code>)", "", html)
