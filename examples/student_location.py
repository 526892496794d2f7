"""The center of Student-t data. Its posterior can have several modes at small n.

bvmbench rates examples/student_location.py:student
"""

import bvmbench as bb

student = bb.Model(
    parameters={"center": "real"},
    loglik="log(2/(pi*sqrt(3))) - 2*log(1 + (x - center)^2/3)",  # three degrees of freedom
    simulate=lambda rng, n, center: center + rng.standard_t(3, n),
    theta0=0.5,
    prior="normal(0,10)",
    support="real",
)
