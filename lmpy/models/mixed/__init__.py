"""Linear mixed models: `lmer`, as lme4 and lmerTest have it."""
