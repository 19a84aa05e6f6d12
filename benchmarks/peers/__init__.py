"""The product, measured beside its peers. `python -m benchmarks.peers --help` lists the parts."""

import os

# A node trains on one thread by default, so every peer gets one too. Child processes inherit this.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
