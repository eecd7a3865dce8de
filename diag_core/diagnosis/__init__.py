"""A model's verdict on new records, with its evidence and in words."""

from diag_core.diagnosis.diagnosis import Diagnosis, diagnose
from diag_core.diagnosis.wording import evidence_sentences, verdict_sentence
from diag_core.scoring.scorecard import UNKNOWN

__all__ = ["UNKNOWN", "Diagnosis", "diagnose", "evidence_sentences", "verdict_sentence"]
