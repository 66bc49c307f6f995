"""This module gives the classes of a finite module their motivic weights, and checks its actions.

The actions are written as at τ = 1. A term whose weight falls short by k is τ^k times its class.
"""

from extforge.algebra.adem import spell_word
from extforge.modules.finite import FiniteModule
from extforge.modules.spec import MAX_DEGREE, WEIGHTS_KEY, ModuleSpec, quote
from extforge.modules.syntax import LineReader

MAX_WEIGHT_SPAN = 10_000
_EXAMPLE = '{"x0": 0, "x2": 1}'


def _stated(spec: ModuleSpec, names: list[str]) -> list[int]:
    given = spec.fields[WEIGHTS_KEY]
    if not isinstance(given, dict):
        raise spec.error(
            f'"{WEIGHTS_KEY}" must map the names of classes to weights, as in {_EXAMPLE}'
        )
    known = set(names)
    by_lower_case = {name.lower(): name for name in names}
    # As in an action, other letter case will do where that is clear.
    spellings = by_lower_case if len(by_lower_case) == len(names) else {}
    weights = dict[str, int]()
    for typed, value in given.items():
        name = typed if typed in known else spellings.get(typed.lower())
        if name is None or name in weights:
            problem = 'is not in "gens"' if name is None else "is given twice"
            raise spec.error(f'{quote(typed)} in "{WEIGHTS_KEY}" {problem}')
        weights[name] = spec.integer(f"the weight of {name}", value)
        if abs(weights[name]) > MAX_DEGREE:
            raise spec.error(f"{name} has weight {weights[name]}, past the limit of ±{MAX_DEGREE}")
    for name in (name for name in names if name not in weights):
        raise spec.error(f'"{WEIGHTS_KEY}" lacks the class {name}')
    if weights and (span := max(weights.values()) - min(weights.values())) > MAX_WEIGHT_SPAN:
        raise spec.error(f"its weights span {span}, past the limit of {MAX_WEIGHT_SPAN}")
    return [weights[name] for name in names]


def _highest(spec: ModuleSpec, module: FiniteModule) -> list[int]:
    """Give the bottom class the weight 0, and each other the highest that the actions allow."""
    weights = {0: 0}
    for (operation, source), value in sorted(module.actions.items(), key=lambda item: item[0][1]):
        for target in value if source in weights else ():
            own = weights[source] + operation.weight
            weights[target] = min(own, weights.get(target, own))
    for name in (name for number, name in enumerate(module.names) if number not in weights):
        raise spec.error(
            f"the weight of {name} does not follow from that of {module.names[0]}, as no operation "
            f'leads there; give "{WEIGHTS_KEY}", as in {_EXAMPLE}'
        )
    return [weights[number] for number in range(len(module.names))]


def read_weights(spec: ModuleSpec, module: FiniteModule, reader: LineReader) -> list[int]:
    """Return the weight of each class, or refuse an action that is not homogeneous."""
    if WEIGHTS_KEY not in spec.fields:
        return _highest(spec, module)
    weights = _stated(spec, module.names)
    for line in spec.fields["actions"]:
        word, source, terms = reader.action(line)
        own = weights[source] + sum(factor.weight for factor in word)
        for term in (term for term in terms if term.coefficient % 2):
            if (power := own - weights[term.number]) < 0 or term.tau not in (None, power):
                written = f"τ^{term.tau} " * bool(term.tau) + module.names[term.number]
                raise reader.error(
                    line,
                    f"the sides are not homogeneous: {spell_word(2, word)} {module.names[source]} "
                    f"has weight {own}, but {written} has weight "
                    f"{weights[term.number] + (term.tau or 0)}",
                )
    return weights
