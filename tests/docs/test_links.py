"""Every relative link in the README, the changelog and docs/ leads to a file and a heading."""

import re

from harness import ROOT, read

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", read(page), flags=re.M | re.S)


def anchors(page):
    """The names that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each relative link."""
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", text):
        yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_resolves():
    broken = [
        f"{page}: {file}#{anchor}"
        for page in PAGES
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken, "\n".join(broken)


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert {page.resolve() for page in others} <= {file for file, _ in links(readme)}
