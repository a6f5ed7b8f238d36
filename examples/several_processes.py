"""Fit one mixture to a table whose parts lie with several processes. Start each of them as

    python several_processes.py HOST:PORT COUNT NUMBER PART.parquet LABEL_COLUMN OUT.npy

where HOST:PORT is the address of process 0, and NUMBER runs from 0 to COUNT - 1.
"""

import sys

import numpy as np

import ssl_ppl

coordinator, count, number, part, label, out = sys.argv[1:]
ssl_ppl.connect(coordinator, int(count), int(number))

posterior = ssl_ppl.fit("joint-mixture", part, label, device="all")  # the same in every process
np.save(out, posterior.predict(part))
