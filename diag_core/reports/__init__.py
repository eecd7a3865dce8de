"""Self-contained HTML reports and exported tables."""

from diag_core.reports.html import html_report, write_report
from diag_core.reports.tables import table_to_csv

__all__ = ["html_report", "table_to_csv", "write_report"]
