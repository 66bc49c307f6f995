"""These patterns recognise extforge's charts and tables, so that a rerun may replace its own."""

from extforge.render.charts import MARK
from extforge.store.destinations import FileKind

# These must go on matching what earlier releases wrote.
_TITLE = r".*: the Adams E\d page at p = \d"
_SVG = r'<svg xmlns="http://www.w3.org/2000/svg" width=.*\n<rect .*\n<text '
_CHARTS = (
    rf"(?:<svg .*|<!doctype html>|\\documentclass.*standalone\}})\n(?:<!--|%) {MARK}",
    r'\{\s*"header":\s*\{\s*"aliases":\s*\{\s*"attributes":\s*\{\s*"extforge_open"',
    r".PNG(?s:.{,200})Software\0extforge",
    _SVG + _TITLE,
    r"\\documentclass\[tikz,border=4pt\]\{standalone\}\n(?:.*\n){2}\\node" + _TITLE,
    r'\{\s*"header":\s*\{\s*"metadata":\s*\{\s*"htmltitle":' + _TITLE,
    r'<!doctype html>\n(?:.*\n){3}<title>Adams chart</title>\n(?s:.*?)\{"title":' + _TITLE,
)
CHART = FileKind("chart that extforge drew", "|".join(_CHARTS), r"<< /Creator \(extforge\)")
TIMELINE = FileKind("timeline that extforge drew", _SVG + ".*>What each rank did for ")
PRODUCTS = FileKind("table of products", r"left,right,product\n")
BRACKETS = FileKind("table of brackets", r"a,b,c,bracket,indeterminacy\n")
INDUCED_MAP = FileKind("table of a map", r"class,image\n")
# Lists of a graph's edges have this header too, so a row must have a class.
D2 = FileKind("table of d2", r"source,target\n(?:x_-?\d+_\d+_\d+[ ,]|.*,\?\n|(?:.*\n)*?.*h\d|\Z)")
RING = FileKind("table of generators or relations", r"(?:name|relation),n,s\n")
NAMES = FileKind("table of names", r"name,n,s,class,indeterminacy\n")
PAGE = FileKind("table of a page", r"n,s,dim,open(?:,basis)?\n|r,n,s,source,target,status\n")
ROOT_INVARIANTS = FileKind("table of root invariants", r"class,root_invariant,indeterminacy\n")
SEQUENCE = FileKind("table of a long exact sequence", r"map,class,image\n")
