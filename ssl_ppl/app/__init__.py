"""What users call: `fit`, the estimators, `load`, the report and the command line."""
