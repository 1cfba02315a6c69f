"""Public names: glm."""

from lmpy.fitting.families import Family
from lmpy.inference.glm_summary import GlmSummary
from lmpy.inference.rlm_summary import RlmSummary
from lmpy.models.generalised import GeneralisedModel
from lmpy.models.glm import glm
from lmpy.models.robust import RobustModel, rlm

__all__ = ["Family", "GeneralisedModel", "GlmSummary", "RlmSummary", "RobustModel", "glm", "rlm"]
