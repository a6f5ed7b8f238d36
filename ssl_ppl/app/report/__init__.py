"""One HTML file that explains a fit, and works offline. See docs/report.md."""
