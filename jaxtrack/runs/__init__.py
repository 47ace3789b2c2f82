"""Evaluation and tracking, run directories, and results in other toolkits' formats."""
