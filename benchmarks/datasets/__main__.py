"""Build every set that the data folder lacks."""

from benchmarks.datasets import FOLDER, SOURCES, build_missing

build_missing(FOLDER, SOURCES)
