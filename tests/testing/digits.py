"""The test that every form of R's output must pass: with any one number changed, it no longer matches."""

import re
from decimal import Decimal

import numpy as np

from lmpy.testing import assert_matches_r

LONE_NUMBER = re.compile(r"(?<![\w.)#])(?<!e[-+])(?<!e[-+] )\d+(?:\.\d+)?(?=\.?(?:e[-+] ?\d+)?(?![\w.]))")
#: Numbers that are not the result's: the data that do.call writes out, and logLik's count of parameters.
UNCHECKED = re.compile(r"structure\(.*?\"data.frame\"\)|\(df=\d+\)", re.DOTALL)


def assert_changed_digits_fail(result, text, most=None, **arguments):
    """Change each number, or `most` of them from all over the text, by two in its last digit."""
    assert_matches_r(result, text, **arguments)
    numbers = list(LONE_NUMBER.finditer(UNCHECKED.sub(lambda found: " " * len(found[0]), text)))
    assert numbers, text
    for i in sorted(set(np.linspace(0, len(numbers) - 1, most or len(numbers)).round().astype(int))):
        number = numbers[i]
        value = Decimal(number[0])
        for change in (2, -2) if most is None else (2 if i % 2 else -2,):
            changed = value + Decimal(change).scaleb(value.as_tuple().exponent)
            other = f"{text[: number.start()]}{changed:f}{text[number.end() :]}"
            try:
                assert_matches_r(result, other, **arguments)
            except AssertionError:
                continue
            raise AssertionError(f"{number[0]} may be changed to {changed:f} in\n{other}")
