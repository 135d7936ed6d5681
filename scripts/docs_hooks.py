"""MkDocs hooks: the source for the API reference, and the model card, which lives beside the model."""

import re

from gathering import ROOT, gather
from mkdocs.plugins import event_priority


@event_priority(100)  # before mkdocstrings looks for the folder
def on_config(config):
    gather(ROOT / ".checks" / "docs-source")


def on_page_markdown(markdown, page, config, files):
    if page.file.src_uri != "model-card.md":
        return markdown
    card = (ROOT / "models" / "README.md").read_text(encoding="utf-8")
    card = re.sub(r"\[([^]]+)\]\((?!\.\./docs/|#|https?:)[^)]+\)", r"\1", card)  # files that are not in the site
    return card.replace("](../docs/", "](")
