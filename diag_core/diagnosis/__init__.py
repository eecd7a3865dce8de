"""Verdicts on new records, with their confidence and their evidence."""

from diag_core.diagnosis.diagnosing import diagnose, diagnose_record
from diag_core.diagnosis.result import Diagnosis
from diag_core.diagnosis.wording import evidence_sentences, verdict_sentence
from diag_core.models.reference import UNKNOWN

__all__ = ["UNKNOWN", "Diagnosis", "diagnose", "diagnose_record", "evidence_sentences", "verdict_sentence"]
