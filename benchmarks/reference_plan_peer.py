"""pyRadPlan's nine-field plan of its TG-119 phantom. Run it with a Python that has pyRadPlan.

It saves the CPU time and the phantom's masks to the .npz file that is named, for `benchmarks.reference_plan`.
"""

import sys
import time

import numpy as np
import pyRadPlan
import SimpleITK

ct, structures = pyRadPlan.load_tg119()
plan = pyRadPlan.PhotonPlan(machine="Generic")
plan.prop_stf = {"gantry_angles": np.arange(9) * 40.0, "couch_angles": np.zeros(9)}
beams = pyRadPlan.generate_stf(ct, structures, plan)

start = time.process_time()
influence = pyRadPlan.calc_dose_influence(ct, structures, beams, plan)
calculated = time.process_time()
pyRadPlan.fluence_optimization(ct, structures, beams, influence, plan)
np.savez_compressed(
    sys.argv[1],
    seconds=[calculated - start, time.process_time() - calculated],
    spacing_mm=ct.cube_hu.GetSpacing(),
    **{each.name: SimpleITK.GetArrayFromImage(each.mask) for each in structures.vois},
)
