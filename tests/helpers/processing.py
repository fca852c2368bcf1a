"""The front end alone."""

from aadkit.frontend.facts import TrialFacts
from aadkit.frontend.inputs import resolve_inputs
from aadkit.models.selection import choose_model
from aadkit.pipeline.config import Config


def frontend_for(trial, **options):
    learner = Config(frontend=options).learner(choose_model("ridge"), None, 1.0)
    return learner.frontend(resolve_inputs([TrialFacts.of(trial)], learner.settings.frontend))


def process(trial, **options):
    return frontend_for(trial, **options).run(trial)
