"""Self-contained HTML reports and exported tables."""

from diag_core.reports.html import html_report, write_report
from diag_core.reports.tables import table_to_csv, table_to_latex

__all__ = ["html_report", "table_to_csv", "table_to_latex", "write_report"]
