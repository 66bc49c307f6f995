"""Every module, class and public function of the package opens with a sentence."""

import ast
import re
from pathlib import Path

import extforge

SENTENCE = re.compile(r"[A-Z].*\.", re.DOTALL)


def definitions(node, name):
    """Yield the node, its classes and its public functions, each with its dotted name."""
    yield name, node
    is_public = not getattr(node, "name", "").startswith("_")
    for child in node.body:
        if isinstance(child, ast.ClassDef):
            yield from definitions(child, f"{name}.{child.name}")
        elif isinstance(child, ast.FunctionDef) and is_public and not child.name.startswith("_"):
            yield f"{name}.{child.name}", child


def methods(node):
    return {child.name: child for child in node.body if isinstance(child, ast.FunctionDef)}


def implementations(classes):
    """Yield the methods that a base class describes, or a protocol that their class follows."""
    bases = {node: {ast.unparse(base) for base in node.bases} for node in classes}
    for node in classes:
        own = methods(node)
        for other in classes:
            theirs = methods(other).keys()
            follows = "Protocol" in bases[other] and theirs <= own.keys()
            if other is not node and (follows or other.name in bases[node]):
                yield from (own[name] for name in theirs & own.keys())


def test_every_docstring_opens_with_a_sentence():
    root = Path(extforge.__file__).parent
    nodes = {
        name: node
        for path in sorted(root.rglob("*.py"))
        for name, node in definitions(ast.parse(path.read_bytes()), str(path.relative_to(root)))
    }
    described = set(implementations([n for n in nodes.values() if isinstance(n, ast.ClassDef)]))
    wrong = [
        name
        for name, node in nodes.items()
        if (text := ast.get_docstring(node)) or node not in described
        if not SENTENCE.fullmatch((text or "").partition("\n\n")[0])
    ]
    assert not wrong, "\n".join(wrong)
