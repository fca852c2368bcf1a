"""The report, from result tables alone."""

from aadkit.report.page import write_report

__all__ = ["write_report"]
