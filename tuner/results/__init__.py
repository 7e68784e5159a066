"""Results on disk.

`store` owns the folder, and `target_folder` one target's files in it. A result's file is made of
its `records`, `sources` and `evidence`. `released` reads the formats before today's. Whichever it
came from, a result passes `sanity` before any other stage sees it.
"""
