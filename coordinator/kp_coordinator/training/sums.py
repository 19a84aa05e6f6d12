"""Whether honest nodes could have made a round's sum.

A unit adds a vector no longer than its node's clipping bound, with COUNT_WEIGHT of that bound in the count.
So the count limits the length of the whole sum, whatever each node's ε. A member that keeps within this
limit can still poison a sum: the check is for masks that did not cancel, and for gross faults.
"""

import math

import numpy as np
from numpy.typing import NDArray

from kp_proto.layout import COUNT_WEIGHT, OUTCOMES, UNITS
from kp_proto.limits import MAX_COUNT
from kp_proto.masking import SIGMA

_DEVIATIONS = 12  # noise passes this less than once in 10³⁰ rounds


def is_possible(total: NDArray[np.int64], cohort_size: int) -> bool:
    values = total.astype(np.float64)
    deviation = SIGMA * math.sqrt(cohort_size)
    slack = _DEVIATIONS * deviation + cohort_size  # in one value; each node rounds by less than 1
    units, outcomes = values[UNITS], values[OUTCOMES]
    noise_length = math.sqrt(len(values)) * (deviation + cohort_size) + slack
    return bool(
        -slack <= units <= MAX_COUNT
        and -slack <= outcomes <= units + 2 * slack
        and math.sqrt(np.square(values).sum()) <= (units + slack) / COUNT_WEIGHT + noise_length
    )
