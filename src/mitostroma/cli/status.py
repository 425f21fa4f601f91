"""Exit statuses, besides 0 for all done."""

SOME_INPUT_FAILED = 1
WRONG_CALL = 2
INTERRUPTED = 130
