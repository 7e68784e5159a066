"""Finds winners.

The `agenda` makes a `job` of each problem or range that lacks a result. A job is a `sweep`, which
screens plans and then holds a `race`, or in `ranges` several sweeps. The `tally` says what to keep.
"""
