"""The steps of one evaluation, as plain functions. Prefect's tasks wrap the same ones."""
