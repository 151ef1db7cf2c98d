"""Limits on input, far above real use, so that a wrong file is refused quickly."""

MB = 1024 * 1024

FILE_BYTES = 200 * MB  # a file that is read whole; executions are streamed and have no limit
FIXTURES = 200_000  # in a suite; also the rows of a table of labels or reviews
NESTING = 64
ALIAS_VALUES = 5_000_000  # values that YAML aliases may expand to
ZIP_BYTES = 8192 * MB  # a zip or XLSX file, unpacked
ZIP_RATIO = 500  # unpacked size over packed size
PROMPT_BYTES = 10 * MB
ATTACHMENT_BYTES = 20 * MB  # the images and PDFs of one input
ANSWER_BYTES = 10 * MB
EXPORT_BYTES = 64 * MB  # one batch of an endpoint's spans, unpacked
PATTERN_SECONDS = 1.0
AGENT_STEPS = 100
DRAWS = 1000
ROW_BYTES = 16 * MB  # one row of a streamed table
DRIFT_VALUES = 1000  # different values of a path, version or segment
DRIFT_CELLS = 300_000  # combinations of week, version, path and segments in one source
