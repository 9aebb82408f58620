"""The MLflow corner: the mirror of the record, models, and reading results from afar."""
