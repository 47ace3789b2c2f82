"""The machine that the code runs on: execution policy, processes, limits and progress."""
