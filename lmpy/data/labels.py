"""What the labels of a text column look like."""

from __future__ import annotations

import re

NUMBER_AS_TYPED = re.compile(r"[-+−(<>~\s$€£¥₹]*[.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?[%)$€£¥\s]*")
