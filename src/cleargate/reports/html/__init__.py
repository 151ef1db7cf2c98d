"""Reports as one HTML file each, which loads nothing."""

from cleargate.reports.html.drift import drift_html
from cleargate.reports.html.run import run_html

__all__ = ["drift_html", "run_html"]
