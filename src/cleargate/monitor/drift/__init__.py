"""From executions to findings. `steps` is the way in; only `sources` reads executions."""
