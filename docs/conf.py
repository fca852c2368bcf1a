"""The settings of Sphinx, which `make docs` runs. It needs no network."""

import logging
import re
from pathlib import Path

from pygments.lexers import TextLexer

import aadkit

DOCS = Path(__file__).parent
# Pages that lie elsewhere in the repository are copied into docs/project for the site.
ELSEWHERE = {
    "CHANGELOG.md": "CHANGELOG",
    "CONTRIBUTING.md": "CONTRIBUTING",
    "src/aadkit/export/c/project/README.md": "c-runtime",
}
# The sidebar follows the tables of index.md. These pages have no row there.
ONLY_ON_THE_SITE = {
    "Start": ["gallery/index"],
    "Guides: devices": ["project/c-runtime"],
    "Reference": ["api"],
}

project, release = "aadkit", aadkit.__version__
copyright = "the aadkit developers"
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates", "sg_execution_times.rst"]
templates_path = ["_templates"]

html_theme, html_title = "furo", f"aadkit {release}"
html_static_path, html_css_files = ["_static"], ["manual.css"]
html_copy_source = False
highlight_language = "none"
smartquotes = False  # they would turn the two hyphens of an option into a dash
myst_heading_anchors = 3

autodoc_member_order, autodoc_typehints = "bysource", "none"
autodoc_inherit_docstrings = False
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py$",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "min_reported_time": 3600,
    "write_computation_times": False,
}


def copy_pages(app):
    for source, name in ELSEWHERE.items():
        text = (DOCS.parent / source).read_text(encoding="utf-8").replace("](docs/", "](../")
        (DOCS / "project").mkdir(exist_ok=True)
        (DOCS / "project" / f"{name}.md").write_text(text, encoding="utf-8")


def for_the_site(app, page, text):
    """Point links at the copied pages, and give the first page the sidebar's tables of contents."""
    for source, name in ELSEWHERE.items():
        text[0] = text[0].replace(f"](../{source}", f"](project/{name}.md")
    if page == "index":
        for caption, rows in re.findall(r"^## (.+)\n\n((?:\|.*\n)+)", text[0], re.MULTILINE):
            pages = re.findall(r"\]\((.+)\.md\)", rows) + ONLY_ON_THE_SITE.get(caption, [])
            entries = "\n".join(pages)
            text[0] += f'\n```{{toctree}}\n:hidden:\n:caption: "{caption}"\n\n{entries}\n```\n'


def link_pages(app, kind, name, thing, options, lines):
    """Turn a docstring's mention of a page into a link."""
    lines[:] = [re.sub(r"docs/([\w-]+)\.md", r":doc:`/\1`", line) for line in lines]


def setup(app):
    logging.getLogger("aadkit").setLevel("WARNING")  # the theme would show the gallery's progress
    app.add_lexer("csv", TextLexer)
    app.connect("builder-inited", copy_pages)
    app.connect("autodoc-process-docstring", link_pages)
    app.connect("source-read", for_the_site)
