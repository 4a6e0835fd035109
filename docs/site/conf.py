"""Sphinx's configuration for `make docs`. The site's root is the repository's, with README first.

The navigation is read from the README's links, so a new page is listed there and nowhere else.
"""

import re

from docutils import nodes
from sphinx.addnodes import pending_xref

# Now, since autodoc rewrites the annotations of pydantic's base class, and no model that allows
# extra fields can be defined after that.
import dispatcher.llm.durability
import dispatcher.web

project = "Dispatcher"
release = dispatcher.__version__
root_doc = "README"
include_patterns = ["README.md", "docs/**", "benchmarks/README.md"]
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx_copybutton",
    "sphinxcontrib.mermaid",
]

html_theme = "furo"
html_title = f"{project} {release}"
html_extra_path = ["index.html"]
html_show_copyright = html_copy_source = False
copybutton_exclude = ".linenos, .gp, .go"

# As GitHub renders the same files.
myst_heading_anchors = 6
myst_fence_as_directive = ["mermaid"]
smartquotes = False
suppress_warnings = [
    # Examples leave things out with "…", which is neither Python nor JSON.
    "misc.highlighting_failure",
    # A type in a signature whose name is also that of two attributes. No page's link is one.
    "ref.python",
]

# Docstrings put code in single backticks.
default_role = "literal"
add_module_names = False
autodoc_member_order = "groupwise"
autodoc_preserve_defaults = True
autodoc_use_type_comments = False
python_maximum_signature_line_length = 88
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"
autodoc_default_options = {
    "members": True,
    "undoc-members": True,
    "inherited-members": "BaseModel,BaseException,Exception,OSError,str,list,tuple,dict",
    "exclude-members": "model_config,model_post_init",
}


def sections_of(readme: str) -> dict[str, list[str]]:
    """The pages that each row of the README's "Manual" links to, under the row's first cell."""
    sections: dict[str, list[str]] = {}
    for row in readme.partition("\n## Manual\n")[2].splitlines():
        if row.startswith("|") and (pages := re.findall(r"\]\(([^)]+)\.md\)", row)):
            sections[row.split("|")[1].strip()] = pages
    return sections


def add_navigation(app, name: str, source: list[str]) -> None:
    if name != root_doc:
        return
    sections = sections_of(source[0])
    sections.setdefault("Reference", []).append("docs/site/api")
    sections["More"] = sorted(app.env.found_docs)
    unplaced = app.env.found_docs - {root_doc}
    for caption, pages in sections.items():
        if pages := [page for page in dict.fromkeys(pages) if page in unplaced]:
            unplaced -= set(pages)
            lines = ["", "```{toctree}", ":hidden:", f":caption: {caption}", "", *pages, "```", ""]
            source[0] += "\n".join(lines)


def unlink_folders(app, page: nodes.document) -> None:
    """A link to a folder of the repository has nowhere to go on the site, but is not broken."""
    here = app.env.doc2path(app.env.docname).parent
    for link in list(page.findall(pending_xref)):
        if link["reftype"] == "myst" and (here / link["reftarget"]).is_dir():
            link.replace_self(link.children)


def setup(app) -> None:
    app.connect("doctree-read", unlink_folders)
    app.connect("source-read", add_navigation)
