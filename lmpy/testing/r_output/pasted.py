"""R's output as people paste it: with prompts, knitr's prefixes, warnings, colours and other languages."""

from __future__ import annotations

import math
import os
import re
from pathlib import Path

from lmpy.errors import LmpyError

#: A number as R prints it, or a bound such as "< 2e-16".
NUMBER = re.compile(r"(?:< *)?-?(?:(?:[0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})(?:e[-+]?[0-9]{1,3})?|Inf)|NaN|NA")
STARS = re.compile(r"\*{1,3}|\.")
#: R's prompt. The label of a row, such as "> 65", is not taken for one.
PROMPT = re.compile(r"R?>(?: (?![0-9.]++(?: *+$|[^\W\d]|%| ++(?:\w|-[0-9]|<)))|$)")
_PREFIX = re.compile(r"\s*+(?:##|#>)(?: |$)?")
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,40}m")
#: The console lists its warnings after the output.
_WARNING_LIST = re.compile(
    r"(?:Warning messages?|Warnmeldung(?:en)?|Messages? d['’]avis|警告信息|警告訊息|警告メッセージ) ?[:：]$"
    r"|There were \d+ "
)
#: The start of a warning. emmeans' note on bias starts like one, but belongs to its table.
_WARNING = re.compile(
    r"Warning(?: in |:(?! EMMs are biased))|Warnung(?: in |:)|Avis(?: dans | ?:)|警告 ?[:：]|.{1,200}里有警告"
    r"|Note: model has aliased|NOTE: Results may be misleading"
)
_OUTPUT_START = re.compile(r"An(?:alysis of \w+|ova) Table|Call:|Single term|\[1\] |# A tibble|\$\w")
#: What R keeps beside the numbers of `scale`, a test's interval and `model.matrix`.
_ATTRIBUTES = re.compile(
    r'attr\(,"(?:scaled:\w+"\) *\n|conf\.level"\)).*(?:\n *+\[[0-9]++\] .*)*+'
    r'|attr\(,"(?:assign|contrasts)"\).*(?:\n(?!R?> ).*+)*+'
)
#: What lme4 says of its optimiser and of predictors on unlike scales. Neither is a part of the result.
_OF_LME4 = re.compile(
    r"^ *Control: *\n?[\w:.]++(?:\(.*(?:\n {2,}(?!AIC\b)\S.*)*+)? *$"
    r"|^fit warnings:\n(?=Some predictor .*(?:\nYou may also .*)?(?:\n*+\Z|\noptimizer|\nR?> ))"
    r"|^optimizer \(.*(?:\n(?!R?> ).++)*+"
    r"|^(?:Some predictor variables are on very different scales|You may also use \(g\)lmerControl).*",
    re.MULTILINE,
)
#: MASS's `dropterm` and `addterm` have these labels for base R's.
_LABELS_OF_MASS = {"F Value": "F value", "Pr(F)": "Pr(>F)", "Pr(Chi)": "Pr(>Chi)"}
#: Messages that stand among the output, and are no part of any result.
_CHATTER = re.compile(
    r"```|Loading required package|<sup>Created on|Created on .* with reprex|Waiting for profiling to be done"
    r"|Выполняю профилирование|Re-fitting to get Hessian|Coefficient covariances computed by "
    r"|refitting model\(s\) with ML|Computing profile confidence intervals|Missing cells for|Interpret type III"
    r"|[0-9]+ x [0-9]+ Matrix of class|Correlation matrix not shown by default"
    r"|Use print\(.*correlation=TRUE\)|vcov\(.*\) +if you need it"
)
#: A word of R's line about missing values, in each language that translates it.
_DELETED = re.compile(
    "als fehlend gelöscht|parce que manquante|被删除|被刪除|削除されました"
    "|eliminat[ae] a causa|удал[её]н|삭제되었|skasowan|panaikint"
)


def read_text(expected: str | os.PathLike[str]) -> str:
    if isinstance(expected, str):
        return expected
    if not isinstance(expected, os.PathLike):
        raise LmpyError(f"R's output must be text, or a Path to it, not a {type(expected).__name__}")
    try:
        return Path(expected).read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise LmpyError(f"{expected} is not UTF-8 text; save it again as UTF-8") from None
    except OSError as error:
        raise LmpyError(f"cannot read {expected}: {error.strerror}") from None


def plain_text(text: str) -> str:
    """The text without a terminal's colours, a web page's spaces, other systems' line ends, or undecoded bytes."""
    text = text.encode(errors="replace").decode()
    return "\n".join(_COLOUR.sub("", text).lstrip("\ufeff").replace("\xa0", " ").splitlines())


def is_warning(line: str) -> bool:
    return _WARNING.match(line) is not None


def output_lines(text: str) -> list[str]:
    """The lines that R printed as a result, stripped, without the blank ones."""
    lines = plain_text(text).split("\n")
    if any(map(_PREFIX.match, lines)):
        has_prompts = any(PROMPT.match(line.lstrip()) for line in lines)
        found = ((line, _PREFIX.match(line)) for line in lines)
        lines = [line[prefix.end() :] if prefix else line for line, prefix in found if prefix or has_prompts]
    kept = []
    # The pattern that began the command or warning which is being passed over, if any is.
    skipping = None
    before = ""
    for raw in _OF_LME4.sub("", _ATTRIBUTES.sub("", "\n".join(lines))).split("\n"):
        line = raw.strip()
        if start := next((each for each in (PROMPT, _WARNING_LIST, _WARNING) if each.match(line)), None):
            skipping = start
        elif not _continues(skipping, before, raw):
            skipping = None
            if line and not _CHATTER.match(line):
                kept.append(_in_base_labels(_in_english(line)))
        before = raw
    return kept


def _continues(skipping: re.Pattern[str] | None, before: str, line: str) -> bool:
    """Whether the line goes on with the command or warning that the line `before` it belongs to."""
    if skipping is PROMPT:
        return line.lstrip().startswith("+")
    if skipping is None or not line.strip() or _OUTPUT_START.match(line.lstrip()):
        return False
    # A table's header stands further right than the warning before it.
    return skipping is _WARNING_LIST or before.rstrip().endswith(":") or _indent(line) <= _indent(before)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _in_base_labels(line: str) -> str:
    if line.startswith("Df ") and " AIC " in line:
        for theirs, usual in _LABELS_OF_MASS.items():
            line = line.replace(theirs, usual)
    return line


def _in_english(line: str) -> str:
    if not _DELETED.search(line) or len(counts := re.findall("[0-9]+", line)) != 1:
        return line
    english = f"{counts[0]} observation{'' if counts[0] == '1' else 's'} deleted due to missingness"
    return f"({english})" if line.startswith("(") and line.endswith(")") else english


def number_value(text: str) -> float:
    """The number that R printed; for a bound such as "< 2e-16", the bound."""
    return math.nan if text == "NA" else float(text.lstrip("< "))
