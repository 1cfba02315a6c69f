"""Random formula text over every function in the table, mostly well formed."""

from lmpy.expressions.functions.table import FUNCTIONS

NAMES = sorted(name for name in FUNCTIONS if name[0].isalpha())
OPERATORS = ["+", "-", "*", "/", "^", ":", "%in%", "%%", "%/%", "==", "<", ">=", "&", "|", "&&", "$", "~"]
ATOMS = [
    "x", "x", "x", "z", "w", "g", "g", "y", "frame", ".", "0", "1", "2", "3", "-1", "0.5", "1e9", "1e308", "2L", "NA",
    "NULL", "Inf", "NaN", "TRUE", "FALSE", '"a"', '""', '"setosa"', '"2024-01-01"', "c(1, 2)", "1:150", "x[0]",
    "cbind(x, z)", "factor(g)", "x > 3", "contr.sum", "letters", "as.Date(x)", "NA_character_", "ordered(g)",
]  # fmt: skip


def random_code(rng, depth):
    def pick(choices):
        return choices[rng.integers(len(choices))]

    def below():
        return random_code(rng, depth - 1)

    shape = rng.random()
    if depth == 0 or shape < 0.3:
        return pick(ATOMS)
    if shape < 0.75:
        name = pick(NAMES)
        parameters = list(FUNCTIONS[name].parameters)
        arguments = [
            f"{pick(parameters)} = " * (i > 0 and rng.random() < 0.4) + below()
            for i in range(pick([0, 1, 1, 1, 2, 2, 3]))
        ]
        return f"{name}({', '.join(arguments)})"
    if shape < 0.9:
        return f"{below()} {pick(OPERATORS)} {below()}"
    return pick(["({})", "-{}", "!{}", "{}[{}]", "{}[, {}]", "{}[[{}]]", "{}[{}, ]"]).format(below(), below())


def random_formula_text(rng):
    text = f"{'y' if rng.random() < 0.85 else random_code(rng, 1)} ~ {random_code(rng, rng.integers(1, 4))}"
    if rng.random() < 0.1:
        at = rng.integers(len(text))
        text = text[:at] + "()[],=`'\"\\#\n\0é"[rng.integers(14)] * rng.integers(2) + text[at + rng.integers(3) :]
    return text
