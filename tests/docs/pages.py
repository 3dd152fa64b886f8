import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [
    *ROOT.glob("*.md"),
    *ROOT.glob("benchmarks/*.md"),
    *ROOT.glob("docs/*.md"),
    *ROOT.glob("consumers/**/*.md"),
]


def read(name):
    return (ROOT / name).read_text()


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", read(name), re.DOTALL)


def rows(name, heading=None):
    """A page's or a section's table rows that start with code, as {that code: the other cells}."""
    text = read(name).partition(f"\n## {heading}\n")[2].partition("\n## ")[0] if heading else read(name)
    found = re.findall(r"^\| `([^`]+)` \|(.*)\|$", text, re.MULTILINE)
    return {first: [cell.strip() for cell in rest.split("|")] for first, rest in found}
